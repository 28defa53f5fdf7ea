"""A Flink inside this process's own JVM."""

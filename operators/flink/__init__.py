"""The steps as Flink functions."""

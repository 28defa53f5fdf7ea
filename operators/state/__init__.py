"""Shards and their models, in Flink's managed state or in a file."""

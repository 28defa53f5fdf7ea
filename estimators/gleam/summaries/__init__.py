"""Bounded summaries of a stream's values."""

"""A fitted density, and the queries on it."""

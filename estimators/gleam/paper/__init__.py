"""GLEAM as published."""

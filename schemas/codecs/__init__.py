"""Records' bytes as fields, and messages as bytes."""

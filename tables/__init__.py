"""Users' files as columns, and columns as files."""

"""The default fit: from a summary to a model."""

"""The density step: values in, scores out."""

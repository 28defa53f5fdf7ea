"""The classify step: labeled and unlabeled rows in, predictions out."""

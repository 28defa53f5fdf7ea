"""The density report: incidents, and each stream against what was expected of it."""

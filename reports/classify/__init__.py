"""The classify report: how well each pair is labeled, and how its source and target differ."""

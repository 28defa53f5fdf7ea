"""How the target differs from the source: in its features, and in its mix of classes."""

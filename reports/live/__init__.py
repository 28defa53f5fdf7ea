"""The live page: follows a job's topics, judges whether it runs, and serves the pictures."""

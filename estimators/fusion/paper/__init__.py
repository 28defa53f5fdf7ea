"""FUSION as published: its ratio model, its drift score and its ensemble."""

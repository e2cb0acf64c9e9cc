"""The convex sets that a search finds, and their geometry."""

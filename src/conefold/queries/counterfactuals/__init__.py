"""The nearest input that gives other outputs."""

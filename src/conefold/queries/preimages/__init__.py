"""The inputs that give certain outputs."""

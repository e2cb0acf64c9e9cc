"""Conditions on a network's outputs."""

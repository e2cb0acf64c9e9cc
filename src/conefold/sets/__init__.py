"""Convex sets: the domains of questions, and the shapes in their answers."""

from conefold.sets.box import Box
from conefold.sets.polyhedron import Polyhedron
from conefold.sets.slice import Slice

Domain = Box | Polyhedron | Slice

__all__ = ["Box", "Domain", "Polyhedron", "Slice"]

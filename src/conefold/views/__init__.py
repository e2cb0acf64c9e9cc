"""Pictures of results."""

from conefold.views.plotting import plot

__all__ = ["plot"]

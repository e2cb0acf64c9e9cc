"""The one network form that every model is lowered to."""

from conefold.network.heads import Head
from conefold.network.layer import Layer
from conefold.network.marks import Activation, Mark
from conefold.network.network import Decision, Network

__all__ = ["Activation", "Decision", "Head", "Layer", "Mark", "Network"]

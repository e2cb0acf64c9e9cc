"""Reading and writing files. A format's own libraries are imported when it is first used."""

from conefold.formats.files import whole_file
from conefold.formats.networks import load, save_network

__all__ = ["load", "save_network", "whole_file"]

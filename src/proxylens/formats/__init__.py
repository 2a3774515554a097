"""Reading each library's models into a `Program`, and writing edited ones back."""

from proxylens.formats.adapter import Fitting
from proxylens.formats.api import open_model, to_program
from proxylens.formats.opened.base import Lineage, OpenModel

__all__ = ["Fitting", "Lineage", "OpenModel", "open_model", "to_program"]

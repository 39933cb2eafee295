"""Uncertainty sets: worst cases over one ball."""

from drmg.uncertainty.base import UncertaintySet
from drmg.uncertainty.tv import TV

__all__ = ["TV", "UncertaintySet"]

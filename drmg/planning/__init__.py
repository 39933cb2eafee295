"""Exact computations on a known game."""

from drmg.planning.evaluate import Evaluation, evaluate
from drmg.planning.solve import Solution, solve

__all__ = ["Evaluation", "Solution", "evaluate", "solve"]

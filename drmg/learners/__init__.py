"""Learners, which see only a `GameSpec` and what `reset` and `step` return."""

from drmg.learners.certified import CertifiedBounds
from drmg.learners.interface import Learner, Player
from drmg.learners.paper import PaperBonus
from drmg.learners.ronavi import Ronavi

__all__ = ["CertifiedBounds", "Learner", "PaperBonus", "Player", "Ronavi"]

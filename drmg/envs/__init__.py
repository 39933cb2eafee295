"""Games as environments."""

from drmg.envs.game_env import GameEnv
from drmg.envs.registry import GAMES, make, register
from drmg.envs.single_agent import SingleAgent
from drmg.envs.vector import VectorView
from drmg.envs.views import JointView, SeatView

__all__ = ["GAMES", "GameEnv", "JointView", "SeatView", "SingleAgent", "VectorView", "make"]

register()

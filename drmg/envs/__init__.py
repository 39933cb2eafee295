"""Games as environments."""

from drmg.envs.game_env import GameEnv
from drmg.envs.registry import GAMES, make, register

__all__ = ["GAMES", "GameEnv", "make"]

register()

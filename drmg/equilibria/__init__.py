"""Equilibria of one-shot games."""

from drmg.equilibria.easy import solve_easy_games
from drmg.equilibria.solve import solve_games, solve_matrix_game

__all__ = ["solve_easy_games", "solve_games", "solve_matrix_game"]

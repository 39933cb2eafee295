"""Equilibria of one-shot games."""

from drmg.equilibria.batch import MatrixGames
from drmg.equilibria.first_stage import run_first_stage
from drmg.equilibria.solve import solve_games, solve_matrix_game
from drmg.equilibria.subgames import ALL_LEGAL

__all__ = ["ALL_LEGAL", "MatrixGames", "run_first_stage", "solve_games", "solve_matrix_game"]

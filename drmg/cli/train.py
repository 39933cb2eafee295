"""`drmg train`."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from drmg.cli.games import GameCommand
from drmg.experiments.sources import open_env
from drmg.experiments.train import train
from drmg.game import GameSpec
from drmg.learners import CertifiedBounds, PaperBonus, Ronavi

FILES = ("episodes.csv", "policy.npz", "regret.png")


@dataclass
class Train(GameCommand):
    """Let RONAVI learn a game, score every episode exactly, and write episodes.csv, policy.npz and regret.png.

    Example: drmg train drmg/FailState-v0 --episodes 100000 --seed 0 --out runs/first
    """

    episodes: int = 100_000
    """How many episodes to play."""
    seed: int = 0
    """Seeds the episodes and the learner. The game itself is drawn by --game-seed."""
    delta: float = 0.05
    """The probability with which a certificate may be false."""
    replan_growth: float = 0.05
    """Plan again once a row's visits have grown by this share; 0 plans after every episode."""
    bounds: Literal["certified", "paper"] = "certified"
    """Our certified bounds, or the paper's bonuses, which certify nothing."""
    out: Path | None = None
    """The folder to write to; by default a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier result in that folder."""

    def run(self, options: dict[str, Any]) -> None:
        folder = self.out or _new_folder(self.game)
        if not self.overwrite and (found := [name for name in FILES if (folder / name).exists()]):
            raise ValueError(f"{folder / found[0]} exists: choose another --out, or add --overwrite")
        env = open_env(self.game, **self.game_options(options))
        bounds = PaperBonus(self.episodes) if self.bounds == "paper" else CertifiedBounds()
        learner = Ronavi(GameSpec.from_env(env), self.equilibrium, self.delta, self.replan_growth, self.seed, bounds)
        folder.mkdir(parents=True, exist_ok=True)
        run = train(learner, env, self.episodes, self.seed)
        run.to_csv(folder / "episodes.csv")
        run.policy.save(folder / "policy.npz")
        sets = ", ".join(dict.fromkeys(map(str, env.game.uncertainty)))
        run.plot(folder / "regret.png", title=f"RONAVI on {self.game}, {sets}")
        print(run.summary(), f"{'files':<13}{folder}: {', '.join(FILES)}", sep="\n")


def _new_folder(game: str) -> Path:
    folders = (Path("runs") / f"{Path(game).stem}-{number}" for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())

"""The result of training, as arrays, a table, a summary and a figure."""

import csv
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from drmg.experiments import figures
from drmg.experiments.folders import read_json, write_json
from drmg.game import Policy
from drmg.support.arrays import FloatArray, Immutable, IntArray, freeze
from drmg.support.storage import PathLike, atomic, read_archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The files of a saved run. The result is written last, so it marks the others as whole.
EPISODES, POLICY, RESULT = "episodes.csv", "policy.npz", "result.json"
NO_BOUND = "the learner has no certified bound"
_LINES_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class Run(Immutable):
    """What `train` measured in K episodes. `print(run)` gives a summary.

    Attributes:
        agents: The agents' names.
        equilibrium: What was scored by.
        gaps: `(K,)`, the exact gap of each episode's policy from its own start state. None without a game.
        certificates: `(K,)`, the learner's bounds on those. NaN where it has none that speak of what is scored.
        returns: `(K, n)`, what each agent earned.
        policy: The best-certified policy played, or without certificates the last.
        certificate: That policy's certificate, the largest over the start states.
        gap: That policy's exact gap, averaged over the initial distribution. None without a game.
        missing_facts: What the spec would have to state for the certificate to close.
        withheld: Why the learner's certificates were replaced by NaN, if they were.
    """

    agents: tuple[Any, ...]
    equilibrium: str
    gaps: FloatArray | None = field(repr=False)
    certificates: FloatArray = field(repr=False)
    returns: FloatArray = field(repr=False)
    policy: Policy
    certificate: float
    gap: float | None
    missing_facts: tuple[str, ...] = ()
    withheld: str = ""

    @cached_property
    def regret(self) -> FloatArray | None:
        """`(K,)`, the cumulative gap. None without a game."""
        return None if self.gaps is None else freeze(np.cumsum(self.gaps))

    def summary(self) -> str:
        """The main figures, a line each."""
        lines = [("episodes", f"{len(self.returns):,}"), ("equilibrium", self.equilibrium)]
        if self.gaps is not None and self.regret is not None:
            lines += [("final gap", f"{self.gaps[-1]:.4g}"), ("regret", f"{self.regret[-1]:,.5g}")]
        if math.isnan(self.certificate):
            lines.append(("certificate", f"none: {self.withheld or NO_BOUND}"))
        else:
            exact = "" if self.gap is None else f", whose exact gap is {self.gap:.4g}"
            lines.append(("certificate", f"{self.certificate:.4g} for the best-certified policy{exact}"))
            lines += [("to close it", f"state {fact}") for fact in self.missing_facts]
        return "\n".join(f"{name:<13}{text}" for name, text in lines)

    def __str__(self) -> str:
        return self.summary()

    def to_csv(self, path: PathLike) -> None:
        """Write `episode` (from 1), `gap`, `regret`, `certificate` and `return_<agent>`. What is unknown is `nan`."""
        unknown = np.broadcast_to(np.nan, len(self.returns))
        scores = (unknown, unknown) if self.gaps is None or self.regret is None else (self.gaps, self.regret)
        columns = (np.arange(1, len(unknown) + 1), *scores, self.certificates, *self.returns.T)
        with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["episode", "gap", "regret", "certificate", *(f"return_{agent}" for agent in self.agents)])
            for first in range(0, len(unknown), _LINES_AT_ONCE):
                writer.writerows(zip(*(each[first : first + _LINES_AT_ONCE].tolist() for each in columns), strict=True))

    def save(self, folder: PathLike) -> None:
        """Write episodes.csv, policy.npz and result.json, which holds the final figures, with null for the unknown."""
        folder = Path(folder)
        (folder / RESULT).unlink(missing_ok=True)
        self.to_csv(folder / EPISODES)
        self.policy.save(folder / POLICY)
        result = {
            "agents": self.agents,
            "equilibrium": self.equilibrium,
            "episodes": len(self.returns),
            "regret": None if self.regret is None else self.regret[-1],
            "final_gap": None if self.gaps is None else self.gaps[-1],
            "certificate": None if math.isnan(self.certificate) else self.certificate,
            "policy_gap": self.gap,
            "missing_facts": self.missing_facts,
            "withheld": self.withheld,
        }
        write_json(folder / RESULT, result)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read what `save`, `drmg train` or one run of a sweep wrote."""
        folder = Path(folder)
        result = read_json(folder / RESULT)
        try:
            table = np.loadtxt(folder / EPISODES, delimiter=",", skiprows=1, ndmin=2, encoding="utf-8")
        except ValueError as error:
            raise ValueError(f"{folder / EPISODES} is damaged: {error}") from None
        if table.shape != (shape := (result["episodes"], 4 + len(result["agents"]))):
            raise ValueError(f"{folder / EPISODES} is damaged: it has (lines, columns) = {table.shape}, not {shape}")
        return cls(
            agents=tuple(result["agents"]),
            equilibrium=result["equilibrium"],
            gaps=None if result["regret"] is None else table[:, 1],
            certificates=table[:, 3],
            returns=table[:, 4:],
            policy=read_archive(folder / POLICY, {"policy": Policy.from_record}),
            certificate=math.nan if result["certificate"] is None else result["certificate"],
            gap=result["policy_gap"],
            missing_facts=tuple(result["missing_facts"]),
            withheld=result["withheld"],
        )

    def plot(self, path: PathLike | None = None, title: str | None = None) -> "Figure":
        """The regret, and the gap below its certificate. With a `path`, the figure is also written there."""
        with figures.panels(1, 1 if self.regret is None else 2, path) as (figure, axes):
            if self.regret is not None:
                shown = np.unique(np.linspace(0, len(self.regret) - 1, 2000).astype(int))
                axes[0, 0].plot(shown + 1, self.regret[shown], **figures.line_style(0))
                axes[0, 0].set(xlabel="Episode", ylabel=f"Robust regret ({self.equilibrium})", xlim=0, ylim=0)
                axes[0, 0].locator_params(axis="x", nbins=4)
                axes[0, 0].xaxis.set_major_formatter("{x:,.10g}")
            self._plot_gaps(axes[0, -1])
            if title:
                figure.suptitle(figures.plain(title))
        return figure

    def _plot_gaps(self, axes: Any) -> None:
        edges = log_bins(len(self.returns))
        for index, (name, values) in enumerate((("exact gap", self.gaps), ("certificate", self.certificates))):
            if values is not None and not np.isnan(values).all():
                axes.plot(edges[1:], bin_means(values, edges), label=name, **figures.line_style(index))
        highest = max((np.nanmax(line.get_ydata()) for line in axes.lines), default=0)
        if highest > 0:  # logarithmic over three decades, and then linear, since a gap can be 0
            axes.set_yscale("symlog", linthresh=10 ** (math.ceil(math.log10(highest)) - 3), linscale=0.5)
            axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="Episode", ylabel="Mean over nearby episodes", xscale="log", ylim=0)
        if axes.lines:
            axes.legend(loc="lower left")


def log_bins(episodes: int) -> IntArray:
    """Log-spaced edges from 0 to `episodes`. A long run's first episodes share a bin, or their noise would dominate."""
    edges = np.unique(np.geomspace(1, episodes, 36).round().astype(np.int64))
    return np.append(0, edges[edges >= min(episodes // 100, max(30, episodes // 1000))])


def bin_means(values: FloatArray, edges: IntArray) -> FloatArray:
    """The mean of `values` `(K,)` in each bin."""
    return np.add.reduceat(values, edges[:-1]) / np.diff(edges)

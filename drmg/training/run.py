"""The result of training, as arrays, a table, a summary and a figure."""

import math
import pkgutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from drmg.game import Policy
from drmg.support.arrays import FloatArray, Immutable, IntArray, freeze
from drmg.support.csv_files.writing import csv_parts
from drmg.support.display import aligned
from drmg.support.storage import PathLike, atomic, read_archive, write_archive
from drmg.training.metrics import METRIC
from drmg.training.run_files import EPISODES, GAINS, LENGTHS, POLICY, RESULT, file_checksum, read_result, write_sealed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_BOUND = "the learner has no certified bound"
#: Fields that result.json holds as they are.
_NOTES = ("withheld", "recommended", "vacuous", "until", "episodes_by_other_code", "transitions", "own_gap")


@dataclass(frozen=True, eq=False)
class Run(Immutable):
    """What `train` measured in K episodes. `print(run)` gives a summary.

    The run of a generative or offline method in a study has no episodes.

    Attributes:
        agents: What the env calls the agents.
        equilibrium: What was scored by.
        gaps: `(K,)`, the exact gap of each episode's policy from its own start state; NaN where `score_every` left
            it unscored. None without a game.
        certificates: `(K,)`, the learner's bounds on those. NaN where it has none that speak of what is scored.
        returns: `(K, n)`, what each agent earned, discounted.
        policy: The policy that reached `until`, or else the learner's final recommendation. For a learner that has
            none, it is the best-certified policy played, or without certificates the last.
        certificate: That policy's certificate, the largest over the start states.
        gap: That policy's exact gap, averaged over the initial distribution. None without a game.
        missing_facts: What the spec would have to state for the certificate to close.
        withheld: Why the learner's certificates were replaced by NaN, if they were.
        recommended: Whether `policy` is a recommendation, and not a played policy.
        vacuous: Why `certificate` is hardly better than the ranges of the rewards alone give, if it is not.
        until: The certificate at which the run was to stop, if any.
        episodes_by_other_code: How many of the first episodes came from a checkpoint of another version of drmg.
        lengths: `(K,)`, each episode's number of steps. None if drmg 0.1.0 played any, since it did not count them.
        transitions: How many it learned from in all; None likewise.
        own_gap: For a method whose paper defines another gap, that one.
        agent_names: The agents' names in the scored game, if they have any. The figure shows them.
        gains: `(K, n)`, what each agent would gain by deviating. An episode's gap is the largest, or 0 if that is
            larger. It is NaN or None where `gaps` is, and for episodes whose stored run lacks them.
        metrics: By name, `(K,)`: the learner's `metrics` after each scored episode, and NaN after the others.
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
    recommended: bool = False
    vacuous: str = ""
    until: float | None = None
    episodes_by_other_code: int = 0
    lengths: IntArray | None = field(default=None, repr=False)
    transitions: int | None = None
    own_gap: float | None = None
    agent_names: tuple[str, ...] | None = None
    gains: FloatArray | None = field(default=None, repr=False)
    metrics: dict[str, FloatArray] = field(default_factory=dict, repr=False)

    @cached_property
    def regret_is_estimate(self) -> bool:
        """Whether any episode was left unscored."""
        return self.gaps is not None and bool(np.isnan(self.gaps).any())

    @cached_property
    def regret(self) -> FloatArray | None:
        """`(K,)`, the cumulative gap, with unscored gaps interpolated between the scored ones. None without a game."""
        gaps = self.gaps
        if gaps is not None and self.regret_is_estimate:
            scored = np.flatnonzero(~np.isnan(gaps))
            gaps = np.interp(np.arange(len(gaps)), scored, gaps[scored])
        return None if gaps is None else freeze(np.cumsum(gaps))

    @property
    def stopped(self) -> bool:
        """Whether it reached `until`."""
        return self.until is not None and self.certificate <= self.until

    def summary(self) -> str:
        """The main figures, a line each."""
        size = ("episodes", len(self.returns)) if len(self.returns) else ("transitions", self.transitions)
        lines = [(size[0], f"{size[1]:,}"), ("equilibrium", self.equilibrium)]
        if self.episodes_by_other_code:
            lines.append(("mixed", f"the first {self.episodes_by_other_code:,} were played by another version of drmg"))
        if self.gaps is not None and self.regret is not None:
            scored = f", an estimate from {np.count_nonzero(~np.isnan(self.gaps)):,} scored episodes"
            regret = f"{self.regret[-1]:,.5g}{scored if self.regret_is_estimate else ''}"
            lines += [("final gap", f"{self.gaps[-1]:.4g}"), ("regret", regret)]
        if self.until is not None:
            lines.append(("until", f"{self.until:g}, {'reached' if self.stopped else 'not reached'}"))
        return aligned([*lines, *self._lines_on_the_policy()])

    def _lines_on_the_policy(self) -> list[tuple[str, str]]:
        policy = "the recommended policy" if self.recommended else "the best-certified policy"
        exact = "" if self.gap is None else f", whose exact gap is {self.gap:.4g}"
        if math.isnan(self.certificate):
            returned = [("policy", policy + exact)] if self.recommended else []
            return [("certificate", f"none: {self.withheld or NO_BOUND}"), *returned]
        vacuous = [("vacuous", self.vacuous)] if self.vacuous else []
        advice = [("to close it", f"state {fact}") for fact in self.missing_facts]
        return [("certificate", f"{self.certificate:.4g} for {policy}{exact}"), *vacuous, *advice]

    def __str__(self) -> str:
        return self.summary()

    def to_csv(self, path: PathLike) -> None:
        """Write `episode` (from 1), `gap`, `regret`, `certificate`, `return_<agent>` and `metrics.<name>`.

        What is unknown is `nan`. Where the regret is an estimate, its column is called `estimated_regret`.
        """
        episodes, (regret, gaps) = len(self.returns), self._scores()
        columns = (np.arange(1, episodes + 1), gaps, regret, self.certificates, *self.returns.T, *self.metrics.values())
        named = "estimated_regret" if self.regret_is_estimate else "regret"
        returns, metrics = [f"return_{agent}" for agent in self.agents], [METRIC + name for name in self.metrics]
        with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(csv_parts(["episode", "gap", named, "certificate", *returns, *metrics], columns))

    def _scores(self) -> tuple[FloatArray, FloatArray]:
        """The regret and the gaps, NaN without a game."""
        unknown = np.broadcast_to(np.nan, len(self.returns))
        return (unknown, unknown) if self.gaps is None or self.regret is None else (self.regret, self.gaps)

    def save(self, folder: PathLike) -> None:
        """Write episodes.csv, policy.npz and result.json, which holds the final figures, with null for the unknown."""
        folder = Path(folder)
        (folder / RESULT).unlink(missing_ok=True)
        self.to_csv(folder / EPISODES)
        self.policy.save(folder / POLICY)
        differ = self.lengths is not None and np.ptp(self.lengths)
        arrays = {LENGTHS: self.lengths if differ else None, GAINS: self.gains}
        for name, array in arrays.items():
            (folder / name).unlink(missing_ok=True)
            if array is not None:
                write_archive(folder / name, Path(name).stem, {Path(name).stem: array})
        files = [EPISODES, POLICY, *(name for name, array in arrays.items() if array is not None)]
        final = {name: own[-1] if math.isfinite(own[-1]) else None for name, own in self.metrics.items()}
        result = {
            "agents": self.agents,
            "equilibrium": self.equilibrium,
            "episodes": len(self.returns),
            "regret": None if self.regret is None else self.regret[-1],
            "regret_is_estimate": self.regret_is_estimate,
            "final_gap": None if self.gaps is None else self.gaps[-1],
            "certificate": None if math.isnan(self.certificate) else self.certificate,
            "policy_gap": self.gap,
            "missing_facts": self.missing_facts,
            **{name: getattr(self, name) for name in _NOTES},
            **({"agent_names": self.agent_names} if self.agent_names else {}),
            **({"metrics": list(final.items())} if final else {}),  # a list, since the seal ignores the order of keys
            "files": {name: file_checksum(folder / name) for name in files},
        }
        write_sealed(folder / RESULT, result)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Read what `save`, `drmg train` or one run of a sweep wrote."""
        folder = Path(folder)
        result = read_result(folder)
        table = np.empty((0, metrics_from := 4 + len(result["agents"])))
        if result["episodes"]:
            table = np.loadtxt(folder / EPISODES, delimiter=",", skiprows=1, ndmin=2, encoding="utf-8")
        lengths, gains = (
            read_archive(folder / name, {Path(name).stem: dict})[Path(name).stem] if name in result["files"] else None
            for name in (LENGTHS, GAINS)
        )
        if lengths is None and len(table) and result["transitions"]:
            lengths = np.full(len(table), result["transitions"] // len(table))
        return cls(
            agents=tuple(result["agents"]),
            equilibrium=result["equilibrium"],
            gaps=None if result["regret"] is None else table[:, 1],
            certificates=table[:, 3],
            returns=table[:, 4:metrics_from],
            policy=read_archive(folder / POLICY, {"policy": Policy.from_record}),
            certificate=math.nan if result["certificate"] is None else result["certificate"],
            gap=result["policy_gap"],
            missing_facts=tuple(result["missing_facts"]),
            lengths=lengths,
            gains=gains,
            metrics=dict(zip(dict(result.get("metrics", ())), table.T[metrics_from:], strict=True)),
            agent_names=tuple(result.get("agent_names", ())) or None,
            **{name: result[name] for name in _NOTES},
        )

    def curves(self) -> dict[str, np.ndarray]:
        """Arrays `(K,)` by name, as `Sweep.curves` has them. What is unknown is NaN."""
        episode, (regret, gaps) = np.arange(1, len(self.returns) + 1), self._scores()
        transitions = np.full(len(episode), np.nan) if self.lengths is None else np.cumsum(self.lengths)
        curves = {"episode": episode, "transitions": transitions, "gap": gaps, "regret": regret}
        curves |= {"certificate": self.certificates, "returns": self.returns.mean(axis=1)}
        curves |= {name: np.full(len(episode), bool(getattr(self, name))) for name in ("stopped", "vacuous")}
        for agents in (self.agents, self.agent_names or self.agents):
            curves |= {f"returns_{agent}": own for agent, own in zip(agents, self.returns.T, strict=True)}
        return curves | {METRIC + name: own for name, own in self.metrics.items()}

    def plot(self, path: PathLike | None = None, title: str | None = None, *, width: float | None = None) -> "Figure":
        """The regret, gap, certificate, returns and metrics by episode, `width` inches wide, and written to `path`."""
        # Found by name, as pandas finds its plotting: figures lie above runs, and are no part of a run's identity.
        return pkgutil.resolve_name("drmg.reports.curves:run_figure")(self, path, title, width)

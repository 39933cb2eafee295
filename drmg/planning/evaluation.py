"""How far a policy is from a robust equilibrium, exactly."""

from dataclasses import dataclass, field

from drmg.game import Game, Policy
from drmg.planning.evaluator import Evaluator
from drmg.support.arrays import FloatArray, Immutable
from drmg.support.jit import announce_compiling


@dataclass(frozen=True, eq=False)
class Evaluation(Immutable):
    """The exact robust values and gap of one policy.

    Attributes:
        equilibrium: "nash", "ce", "cce" or "team".
        gap: `state_gaps`, averaged over the initial distribution.
        gains: `(n,)`, each agent's deviation value minus its value, averaged likewise. A CCE gain can be negative.
        start_values: `(n,)`, each agent's robust value, averaged likewise.
        state_gaps: `(S,)`, the largest gain from each start state, or 0 if that is larger.
        values: `(n, H + 1, S)`, the robust values of the policy.
        deviation_values: `(n, H + 1, S)`, the robust values of each agent's best deviation.
    """

    equilibrium: str
    gap: float
    gains: FloatArray
    start_values: FloatArray
    state_gaps: FloatArray = field(repr=False)
    values: FloatArray = field(repr=False)
    deviation_values: FloatArray = field(repr=False)


def evaluate(game: Game, policy: Policy, equilibrium: str = "cce", *, progress: bool = True) -> Evaluation:
    """Score `policy` by backward induction, each agent under its own uncertainty set.

    Args:
        game: The game.
        policy: Of shape `(H, S, *A)`.
        equilibrium: "nash" (the policy must be a product), "ce", "cce" or "team" (rewards and sets must be shared).
        progress: Whether a large game shows a progress bar.
    """
    with announce_compiling():
        evaluator = Evaluator(game, equilibrium, progress=progress)
        evaluator.score(policy)
    (values, deviation_values), state_gaps = evaluator.values, evaluator.state_gaps
    return Evaluation(
        equilibrium=evaluator.equilibrium.name.lower(),
        gap=float(state_gaps @ game.initial),
        gains=(deviation_values[:, 0] - values[:, 0]) @ game.initial,
        start_values=values[:, 0] @ game.initial,
        state_gaps=state_gaps,
        values=values,
        deviation_values=deviation_values,
    )

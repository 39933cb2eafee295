"""How far a policy is from a robust equilibrium, exactly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drmg.equilibria.concepts import Equilibrium, deviation_value, expectation, stride
from drmg.game import Game, Policy
from drmg.game.independence import check_independent
from drmg.game.policy import check_policy
from drmg.planning.backup import Model, backup, lowest_values, model_of, new_scratch, row_of, work_per_step
from drmg.support import threads
from drmg.support.arrays import BoolArray, FloatArray, Immutable
from drmg.support.jit import announce_compiling, compiled, inner

#: Up to this many blocks' worth of work, all steps go in one compiled call.
_SMALL = 20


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
        values, deviation_values, state_gaps = evaluator.induct(policy)
    return Evaluation(
        equilibrium=evaluator.equilibrium.name.lower(),
        gap=float(state_gaps @ game.initial),
        gains=(deviation_values[:, 0] - values[:, 0]) @ game.initial,
        start_values=values[:, 0] @ game.initial,
        state_gaps=state_gaps,
        values=values,
        deviation_values=deviation_values,
    )


class Evaluator:
    """Scores many policies of one game, and prepares the game only once."""

    def __init__(self, game: Game, equilibrium: str, *, progress: bool = False) -> None:
        self.equilibrium = Equilibrium.parse(equilibrium)
        if self.equilibrium == Equilibrium.TEAM:
            game.check_team()
        self._game, self._model = game, model_of(game)
        self._blocks = threads.state_blocks(game.num_states, work_per_step(game))
        self._small = work_per_step(game) * game.horizon <= _SMALL * threads.BLOCK_WORK and len(self._blocks) == 1
        self._label = "evaluating" if progress else ""
        self._shape = (game.num_agents, game.horizon + 1, game.num_states)

    def induct(self, policy: Policy) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The values and deviation values, `(n, H + 1, S)`, and the gap from each state, `(S,)`."""
        joint = check_policy(policy, self._game).flat
        model, equilibrium = self._model, int(self.equilibrium)
        if equilibrium == Equilibrium.NASH:
            check_independent(joint, model.num_actions)
        values, deviations = np.zeros(self._shape), np.zeros(self._shape)
        if self._small:
            _induct(model, joint, equilibrium, values, deviations)
        else:
            self._induct_in_blocks(joint, values, deviations)
        return values, deviations, _state_gaps(values, deviations)

    def state_gaps(self, policy: Policy) -> FloatArray:
        """The gap from each state, `(S,)`."""
        return self.induct(policy)[2]

    def _induct_in_blocks(self, joint: FloatArray, values: FloatArray, deviations: FloatArray) -> None:
        model, equilibrium = self._model, int(self.equilibrium)
        lowest = np.empty((2, len(values)))

        def task(step: int) -> Callable[[slice], None]:
            lowest_values(model, values, step, lowest[0])
            lowest_values(model, deviations, step, lowest[1])
            return lambda block: _step(
                model, joint, equilibrium, values, deviations, lowest, step, block.start, block.stop
            )

        threads.backward(self._game.horizon, self._blocks, task, self._label)


@compiled
def _induct(model: Model, joint: FloatArray, equilibrium: int, values: FloatArray, deviations: FloatArray) -> None:
    lowest = np.empty((2, len(values)))
    first_state: Any = np.int64(0)  # a literal 0 would compile `_step` a second time
    for step in range(len(joint) - 1, -1, -1):
        lowest_values(model, values, step, lowest[0])
        lowest_values(model, deviations, step, lowest[1])
        _step(model, joint, equilibrium, values, deviations, lowest, step, first_state, joint.shape[1])


@compiled
def _step(
    model: Model,
    joint: FloatArray,
    equilibrium: int,
    values: FloatArray,
    deviations: FloatArray,
    lowest: FloatArray,
    step: int,
    first_state: int,
    stop_state: int,
) -> None:
    """Eqs. (16)-(17) for the policy and for each agent's best deviation, backing up only the cells that count."""
    scratch = new_scratch(model)
    q, totals = np.empty(model.num_cells), np.empty(model.num_cells)
    needed = np.empty(model.num_cells, np.bool_)
    for agent in range(len(values)):
        later, later_deviating = values[agent, step + 1], deviations[agent, step + 1]
        for state in range(first_state, stop_state):
            play, radius = joint[step, state], model.balls.radius[agent, step, state]
            first_row = row_of(model, step, state, 0)
            for cell in range(model.num_cells):
                if play[cell] > 0:
                    q[cell] = backup(model, first_row + cell, agent, radius, later, lowest[0, agent], scratch)
            values[agent, step, state] = expectation(q, play)

            _mark_reachable(play, model.num_actions[agent], stride(model.num_actions, agent), needed)
            for cell in range(model.num_cells):
                if needed[cell] or equilibrium == Equilibrium.TEAM:
                    q[cell] = backup(model, first_row + cell, agent, radius, later_deviating, lowest[1, agent], scratch)
            deviations[agent, step, state] = deviation_value(q, play, model.num_actions, agent, equilibrium, totals)


@inner
def _mark_reachable(play: FloatArray, own: int, apart: int, reachable: BoolArray) -> None:
    """Mark the cells that an agent with `own` actions, `apart` cells apart, can reach from a played one."""
    for block in range(0, len(play), own * apart):
        for others in range(block, block + apart):
            played = False
            for action in range(own):
                played |= play[others + action * apart] > 0
            for action in range(own):
                reachable[others + action * apart] = played


@compiled
def _state_gaps(values: FloatArray, deviations: FloatArray) -> FloatArray:
    gaps = np.empty(values.shape[2])
    for state in range(len(gaps)):
        gaps[state] = 0.0
        for agent in range(len(values)):
            gaps[state] = max(gaps[state], deviations[agent, 0, state] - values[agent, 0, state])
    return gaps

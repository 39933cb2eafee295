"""Backward induction for a policy and for each agent's best deviation, Eqs. (16) and (17)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from drmg.equilibria.concepts import Equilibrium, deviation_value, expectation, stride
from drmg.game import Game, Policy
from drmg.game.game import check_game
from drmg.game.independence import check_independent
from drmg.game.policy import check_policy
from drmg.planning.backup import Model, backup, model_of, new_scratch, row_of, work_per_step
from drmg.support import threads
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import Pinned, compiled, inner


class _Job(NamedTuple):
    """One policy's inductions. Along a first axis of 2, the policy's own comes before the deviations'."""

    equilibrium: int
    joint: FloatArray  # (H, S, A)
    last_joint: FloatArray  # the policy that `values` still belong to
    values: FloatArray  # (2, n, H + 1, S)
    lowest: FloatArray  # (2, n, H + 1, blocks): each block's lowest value
    revised: BoolArray  # (2, n, H + 1, blocks): whether any of a block's values differs from the last policy's
    gaps: FloatArray  # (S,)
    reuse: bool  # whether there was a last policy


class Evaluator:
    """Scores one policy after another in one game, and recomputes only what depends on where two of them differ.

    Attributes:
        values: `(2, n, H + 1, S)`, the values and deviation values of the latest policy. The next one overwrites them.
        state_gaps: `(S,)`, likewise.
    """

    def __init__(self, game: Game, equilibrium: str, *, progress: bool = False) -> None:
        check_game(game)
        self.equilibrium = Equilibrium.parse(equilibrium)
        if self.equilibrium == Equilibrium.TEAM:
            game.check_team()
        self._game, self._model, self._induct = game, model_of(game), Pinned(_induct)
        self._blocks = threads.state_blocks(game.num_states, work_per_step(game))
        self._small = threads.is_small(game.horizon, work_per_step(game))
        self._label = "evaluating" if progress else ""
        self._last: FloatArray | None = None
        shape = (2, game.num_agents, game.horizon + 1)
        self.values, self.state_gaps = np.zeros((*shape, game.num_states)), np.zeros(game.num_states)
        by_block = (*shape, len(self._blocks))
        self._tables = self.values, np.zeros(by_block), np.zeros(by_block, bool), self.state_gaps

    def score(self, policy: Policy) -> None:
        """Fill `values` and `state_gaps`."""
        game, joint = self._game, check_policy(policy, self._game).flat
        if self.equilibrium is Equilibrium.NASH:
            check_independent(joint, self._model.num_actions)
        last, self._last = self._last, None  # it stays so if Ctrl-C leaves the values half done
        job = _Job(int(self.equilibrium), joint, joint if last is None else last, *self._tables, last is not None)
        if self._small:
            self._induct.call(self._model, job, 0, game.horizon, 0, 0, game.num_states)
        else:
            threads.backward(game.horizon, self._blocks, partial(self._task, job), self._label)
        self._last = joint

    def _task(self, job: _Job, step: int) -> threads.BlockTask:
        size = self._blocks[0].stop
        return lambda block: self._induct.call(
            self._model, job, step, step + 1, block.start // size, block.start, block.stop
        )


@compiled
def _induct(
    model: Model, job: _Job, first_step: int, stop_step: int, block: int, first_state: int, stop_state: int
) -> None:
    """Go backward through some steps in one block of states, backing up only the cells that count."""
    scratch, cells = new_scratch(model.longest_row), model.num_cells
    q, totals, needed = np.empty(cells), np.empty(cells), np.empty(cells, np.bool_)
    for step in range(stop_step - 1, first_step - 1, -1):
        for induction in range(2 * len(model.num_actions)):
            agent, deviating = divmod(induction, 2)
            values, later = job.values[deviating, agent, step], job.values[deviating, agent, step + 1]
            floor, all_stale = _after(job, deviating, agent, step, model.ends_early)
            lowest, revised = np.inf, False
            for state in range(first_state, stop_state):
                play = job.joint[step, state]
                if all_stale or _differ(play, job.last_joint[step, state]):
                    _mark_needed(play, model.num_actions, agent, job.equilibrium, deviating, needed)
                    radius, first_row = model.balls.radius[agent, step, state], row_of(model, step, state, 0)
                    for cell in range(cells):
                        if needed[cell]:
                            q[cell] = backup(model, first_row + cell, agent, radius, later, floor, scratch)
                    if deviating:
                        value = deviation_value(q, play, model.num_actions, agent, job.equilibrium, totals)
                    else:
                        value = expectation(q, play)
                    values[state], revised = value, revised or value != values[state]
                lowest = min(lowest, values[state])
            job.lowest[deviating, agent, step, block], job.revised[deviating, agent, step, block] = lowest, revised
    if first_step == 0:
        _write_gaps(job.values, first_state, stop_state, job.gaps)


@inner(forceinline=True)
def _after(job: _Job, deviating: int, agent: int, step: int, ends_early: bool) -> tuple[float, bool]:
    """The least that an agent can be left with after `step`, and whether its values there are new."""
    floor, stale = 0.0 if ends_early else np.inf, not job.reuse
    for block in range(job.lowest.shape[3]):
        floor = min(floor, job.lowest[deviating, agent, step + 1, block])
        stale |= job.revised[deviating, agent, step + 1, block]
    return floor, stale


@inner
def _differ(one: FloatArray, other: FloatArray) -> bool:
    differ = False
    for cell in range(len(one)):
        differ |= one[cell] != other[cell]
    return differ


@inner
def _mark_needed(
    play: FloatArray, num_actions: IntArray, agent: int, equilibrium: int, deviating: int, needed: BoolArray
) -> None:
    """Mark the cells that are played, or those that a `deviating` agent can reach from them."""
    if not deviating or equilibrium == Equilibrium.TEAM:
        for cell in range(len(play)):
            needed[cell] = deviating or play[cell] > 0
        return
    own, apart = num_actions[agent], stride(num_actions, agent)
    for block in range(0, len(play), own * apart):
        for others in range(block, block + apart):
            played = False
            for action in range(own):
                played |= play[others + action * apart] > 0
            for action in range(own):
                needed[others + action * apart] = played


@inner
def _write_gaps(values: FloatArray, first_state: int, stop_state: int, gaps: FloatArray) -> None:
    for state in range(first_state, stop_state):
        gaps[state] = 0.0
        for agent in range(values.shape[1]):
            gaps[state] = max(gaps[state], values[1, agent, 0, state] - values[0, agent, 0, state])

"""Many copies of a game, stepped by one compiled loop. Both vector envs stand on it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from drmg.envs.masks import Mask, check_action
from drmg.game import Game, Policy
from drmg.game.horizon import Horizon
from drmg.game.layout import row_number
from drmg.game.rows import Rows
from drmg.planning.adversary import Adversary, Draws, Moves, quantile
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import inner, typed_once

#: In place of an adversary's number, or of an attacked agent's.
NOMINAL = -1


class _Stepping(NamedTuple):
    """A game, and who controls what, as compiled code takes them."""

    rows: Rows
    horizon: int  # in an endless game, `max_cycles`
    layers: IntArray  # (H,)
    num_states: int
    num_joint_actions: int
    starts: IntArray
    start_thresholds: FloatArray
    counts: IntArray  # the action count of each of the k controlled agents
    strides: IntArray  # (k,) how far apart its actions lie among the joint actions
    masks: Mask  # (1 or H, S, k, the largest count)
    masked: bool


class Copies(NamedTuple):
    """Where each of N copies is."""

    step: IntArray
    state: IntArray
    over: BoolArray
    joint_action: IntArray  # the last joint action
    rewards: FloatArray  # (N, n), the last rewards
    facing: IntArray  # the number of the adversary of this episode
    facing_next: IntArray  # and of the next


class Batch:
    """N copies of a game. Its callers own the random numbers, and choose when a copy starts again.

    Args:
        game: The game.
        size: N.
        controlled: The k agents whose actions come from the user.
        max_cycles: Where an endless game is truncated.

    Attributes:
        copies: Their arrays change in place.
        strides: `(n,)`, how far apart each agent's actions lie among the joint actions.
        masks: `(1 or H, S, k, the most actions)`, the controlled agents' legal actions, padded with 0.
    """

    def __init__(self, game: Game, size: int, controlled: Sequence[int], max_cycles: Horizon) -> None:
        self.game, self._controlled, self.started = game, list(controlled), False
        self.strides: IntArray = game.num_joint_actions // np.cumprod(game.num_actions)
        counts, starts = np.array(game.num_actions)[self._controlled], np.flatnonzero(game.initial)
        padded = game.legal.padded(len(game.legal[0])).swapaxes(1, 2)
        self.masks: Mask = np.array(padded[:, :, self._controlled, : counts.max()], np.int8, order="C")
        layers = game.layout.layer(np.arange(game.num_steps))
        sizes = game.horizon or max_cycles, layers, game.num_states, game.num_joint_actions
        control = counts, self.strides[self._controlled], self.masks, game.legal.unavailable > 0
        self._table = _Stepping(game.rows, *sizes, starts, np.cumsum(game.initial[starts]), *control)
        step, state, joint_action, paid_as, next_state = (np.zeros(size, np.int64) for _ in range(5))
        over, rewards = np.zeros(size, bool), np.zeros((size, game.num_agents))
        self.copies = Copies(step, state, over, joint_action, rewards, np.full(size, NOMINAL), np.full(size, NOMINAL))
        self._draws = Draws(paid_as, next_state, np.zeros(size, bool))
        self._adversaries: dict[int, Adversary] = {}
        #: The adversaries of the latest `attack` have the numbers from this one on.
        self._first_current = self._next_number = 0

    def running(self) -> Copies:
        """`copies`, once they have started."""
        if not self.started:
            raise RuntimeError("no episode is running: call reset() first")
        return self.copies

    def restart(self, chosen: IntArray, uniforms: FloatArray) -> None:
        """Start an episode in the `chosen` copies, with one of the `uniforms` for each."""
        _restart_all(self._table, self.copies, chosen, uniforms)
        self.started = True

    def joint_actions(self, actions: Any, shape: tuple[int, ...]) -> IntArray:
        """Check the controlled agents' actions, of `shape`, and return their part of each joint action, `(N,)`."""
        copies, given = self.running(), np.asarray(actions)
        if given.shape != shape or given.dtype.kind not in "iu":
            raise ValueError(f"actions must be integers of shape {shape}, not {given.dtype} of shape {given.shape}")
        table, joint_actions = given.reshape(len(copies.step), -1), np.empty(len(copies.step), np.int64)
        at, column = _fill_joint_actions(self._table, copies, np.ascontiguousarray(table, np.int64), joint_actions)
        if at >= 0:
            place = int(copies.step[at]), int(copies.state[at])
            check_action(self.game, *place, self._controlled[column], int(table[at, column]), f" in copy {at}")
        return joint_actions

    def advance(self, joint_actions: IntArray, uniforms: FloatArray) -> None:
        """Play legal joint actions. A copy whose episode is over starts again instead."""
        copies = self.copies
        for number, adversary in list(self._adversaries.items()):
            chosen = _facing(copies.facing, copies.over, number)
            if len(chosen):
                adversary.draw(chosen, Moves(copies.step, copies.state, joint_actions), uniforms, self._draws)
            elif number < self._first_current:
                del self._adversaries[number]
        _advance(self._table, copies, joint_actions, uniforms, self._draws)

    def endings(self) -> tuple[BoolArray, BoolArray]:
        """Which copies have just terminated, and which have been truncated."""
        copies = self.copies
        if self.game.horizon:
            return copies.over.copy(), np.zeros(len(copies.over), bool)
        return copies.over & self._draws.ends, copies.over & ~self._draws.ends

    def masks_now(self, table: np.ndarray) -> np.ndarray:
        """Each copy's entry of a table that has the first two axes of `masks`."""
        copies = self.running()
        if len(table) == 1:
            return table[0].take(copies.state, axis=0)
        return table[np.minimum(copies.step, len(table) - 1), copies.state]

    def attack(self, policy: Policy | None, agent: Any) -> None:
        """From its next episode on, let each copy face the worst kernel of its `agent`; or with None, the nominal."""
        numbers, adversaries = np.full(len(self.copies.step), NOMINAL), {}
        if policy is not None:
            agents = self._agents(agent)
            for number, each in zip(itertools.count(self._next_number), np.unique(agents[agents != NOMINAL]).tolist()):
                adversaries[number], numbers[agents == each] = Adversary(self.game, policy, each), number
        faced = set(np.unique(self.copies.facing).tolist())
        self._adversaries = {number: each for number, each in self._adversaries.items() if number in faced}
        self._adversaries |= adversaries
        self._first_current, self._next_number = self._next_number, self._next_number + len(adversaries)
        self.copies.facing_next[:] = numbers

    def attacked(self) -> IntArray:
        """The agent whose adversary each copy faces in its present episode, or -1."""
        agents = np.full(len(self.copies.step), NOMINAL)
        for number, adversary in self._adversaries.items():
            agents[self.copies.facing == number] = adversary.agent
        return agents

    def _agents(self, agent: Any) -> IntArray:
        size, number = len(self.copies.step), self.game.agent_number
        agent = agent.tolist() if isinstance(agent, np.ndarray) else agent
        if isinstance(agent, str) or not isinstance(agent, Iterable):
            return np.full(size, number(agent))
        given = list(agent)
        if len(given) != size:
            raise ValueError(f"agent must be one agent, or list one for each of {size} copies, not {len(given)}")
        return np.array([NOMINAL if each is None else number(each) for each in given])


@typed_once
def _fill_joint_actions(
    table: _Stepping, copies: Copies, actions: IntArray, joint_actions: IntArray
) -> tuple[int, int]:
    """The controlled agents' part of each joint action. Returns where the first bad action is, or -1."""
    for at in range(len(joint_actions)):
        joint_action, layer = 0, min(copies.step[at], len(table.masks) - 1)
        for column in range(len(table.counts)):
            action = actions[at, column]
            allowed = 0 <= action < table.counts[column]
            if allowed and table.masked:
                allowed = table.masks[layer, copies.state[at], column, action] != 0
            if not allowed and not copies.over[at]:
                return at, column
            joint_action += action * table.strides[column]
        joint_actions[at] = joint_action
    return -1, -1


@typed_once
def _facing(facing: IntArray, over: BoolArray, number: int) -> IntArray:
    """The copies whose episode goes on against one adversary."""
    chosen, count = np.empty(len(facing), np.int64), 0
    for at in range(len(facing)):
        chosen[np.uint64(count)] = at
        count += (facing[at] == number) & ~over[at]
    return chosen[:count]


@typed_once
def _advance(table: _Stepping, copies: Copies, joint_actions: IntArray, uniforms: FloatArray, draws: Draws) -> None:
    """Step or restart each copy. Those under attack have their outcomes in `draws` already."""
    _draw_nominal(table, copies, joint_actions, uniforms, draws)
    _move(table, copies, joint_actions, uniforms, draws)


@inner
def _draw_nominal(
    table: _Stepping, copies: Copies, joint_actions: IntArray, uniforms: FloatArray, draws: Draws
) -> None:
    rows, last = table.rows, len(table.layers) - 1
    for at in range(len(joint_actions)):
        if copies.facing[at] == NOMINAL and not copies.over[at]:
            layer = table.layers[np.uint64(min(copies.step[at], last))]
            row = row_number(layer, copies.state[at], joint_actions[at], table.num_states, table.num_joint_actions)
            first, stop = rows.start[np.uint64(row)], rows.start[np.uint64(row + 1)]
            outcome = np.uint64(first + quantile(rows.probability, first, stop - first, uniforms[at]))
            draws.paid_as[at], draws.next_state[at], draws.ends[at] = (
                outcome,
                rows.next_state[outcome],
                rows.ends[outcome],
            )


@inner
def _move(table: _Stepping, copies: Copies, joint_actions: IntArray, uniforms: FloatArray, draws: Draws) -> None:
    for at in range(len(joint_actions)):
        if copies.over[at]:
            _restart(table, copies, at, uniforms[at])
            continue
        step, outcome = copies.step[at] + 1, np.uint64(draws.paid_as[at])
        copies.step[at], copies.state[at], copies.joint_action[at] = step, draws.next_state[at], joint_actions[at]
        copies.over[at] = draws.ends[at] | (step == table.horizon)
        for agent in range(copies.rewards.shape[1]):
            copies.rewards[at, agent] = table.rows.rewards[outcome, agent]


@typed_once
def _restart_all(table: _Stepping, copies: Copies, chosen: IntArray, uniforms: FloatArray) -> None:
    for index in range(len(chosen)):
        _restart(table, copies, chosen[index], uniforms[index])


@inner(forceinline=True)
def _restart(table: _Stepping, copies: Copies, at: int, uniform: float) -> None:
    copies.step[at], copies.over[at], copies.facing[at] = 0, False, copies.facing_next[at]
    copies.state[at] = table.starts[bisect(table.start_thresholds, uniform)]
    for agent in range(copies.rewards.shape[1]):
        copies.rewards[at, agent] = 0.0


@inner
def bisect(thresholds: FloatArray, uniform: float) -> int:
    """The first place whose threshold is above `uniform`, or else the last."""
    low, high = 0, len(thresholds) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if thresholds[middle] <= uniform else (low, middle)
    return low

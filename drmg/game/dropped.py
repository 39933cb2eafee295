"""What a game's rows drop of its input, and the sets that are refused because they would need it.

The rows keep no outcome of probability 0, though in CRAAM's tables those say where the adversary may go. Nor do they
keep the reward of a next state outside the support.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drmg.game.layout import Layout
from drmg.game.rows import Entries
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.uncertainty import TV, UncertaintySet

if TYPE_CHECKING:
    from drmg.game.game import Game


class Zero(NamedTuple):
    """An outcome of probability 0 that may be worse for an agent than all that its set can reach without it."""

    agent: int
    leaves_support: bool  # which kind of set that is true of
    row: int
    next_state: int
    reward: float


def find_zeros(entries: Entries, layout: Layout, terminal: BoolArray) -> tuple[Zero, ...]:
    """The first such outcome for each agent and kind of set."""
    if entries.probability.all():
        return ()
    step, state, _ = layout.place(entries.row)
    possible = entries.probability > 0
    zero = ~possible & ~terminal[state]
    last = step + 1 == layout.steps
    ends = entries.ends | terminal[entries.next_state]
    new_end = ends & ~last & ~(terminal.any() or (ends & possible & ~last).any())
    destination = entries.row * (layout.num_states + 1) + np.where(ends | last, 0, entries.next_state + 1)
    found = []
    for agent, rewards in enumerate(entries.rewards.T):
        below_floor = new_end | _pays_least(rewards, entries.row, possible)
        for leaves_support, worse in ((True, below_floor), (False, _pays_least(rewards, destination, possible))):
            for at in np.flatnonzero(zero & worse)[:1]:
                row, next_state = int(entries.row[at]), int(entries.next_state[at])
                found.append(Zero(agent, leaves_support, row, next_state, float(rewards[at])))
    return tuple(found)


def _pays_least(rewards: FloatArray, key: IntArray, possible: BoolArray) -> BoolArray:
    """Whether each outcome pays less than every possible one with the same key."""
    keys, group = np.unique(key, return_inverse=True)
    lowest = np.full(len(keys), np.inf)
    np.minimum.at(lowest, group[possible], rewards[possible])
    return rewards < lowest[group]


def check_zeros(zeros: Sequence[Zero], sets: Sequence[UncertaintySet], game: "Game") -> None:
    """Refuse sets that could send mass to one of `zeros`. Under a divergence such as KL, that is infinitely far."""
    for zero in zeros:
        ball = sets[zero.agent]
        reaches = ball.leaves_support or isinstance(ball, TV)
        if reaches and ball.leaves_support == zero.leaves_support and ball.radii(game.num_steps, game.num_states).any():
            raise ValueError(
                f"the outcome at {_describe(zero, game)} has probability 0, so a game does not keep it; but under"
                f" {ball!r} it could lower the value of agent {zero.agent}. If the adversary may go there, give it a"
                " tiny probability such as 1e-12; if not, remove the outcomes of probability 0"
            )


def _describe(zero: Zero, game: "Game") -> str:
    """The outcome by the game's names, since a table's state 1 may be the game's state 0."""
    step, state, joint_action = game.layout.place(zero.row)
    states = game.state_names or range(game.num_states)
    choices = game.action_names or map(range, game.num_actions)
    actions = [own[action] for own, action in zip(choices, game.layout.actions(joint_action), strict=True)]
    place = f"{'' if game.is_stationary else f'step {step}, '}state {states[state]!r}, actions {actions}"
    return f"{place} with next state {states[zero.next_state]!r} and reward {zero.reward:g}"


def check_keeps_to_support(agent: int, ball: UncertaintySet) -> None:
    """Refuse a set that leaves the support, for an agent that was given a reward for each next state."""
    if ball.leaves_support:
        raise ValueError(
            f"the rewards of agent {agent} vary with the next state, and {ball!r} can move mass to states whose"
            ' rewards a game does not keep: use TV(radius, support="nominal"), or Game.from_outcomes, where'
            " moved mass earns the row's lowest reward"
        )

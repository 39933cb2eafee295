"""From the states that a search found to a `Game`."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from drmg.game import Game
from drmg.importers.search import BEYOND, CHOICE, NEXT_STATE, OVER, PROBABILITY, REWARDS, Search
from drmg.importers.source import Mark
from drmg.support import checks
from drmg.support.arrays import FloatArray, IntArray
from drmg.uncertainty.parsing import Uncertainty

#: Where the last step leads, if there is a table per step and the source does not name the end.
ANYWHERE = 0


class Tabulation:
    """One table for all steps where that is the same game, and otherwise a table for each.

    Args:
        search: The finished search.
        actions: Each agent's actions in the order that numbers them; by default those that the search met.

    Attributes:
        found: The states that were tried.
        is_stationary: Whether there is one table.
    """

    def __init__(self, search: Search, actions: Sequence[Sequence[Any]] | None = None) -> None:
        self._search, self.found = search, list(search.found.values())
        by_agent = zip(*(each.legal for each in self.found), strict=True)
        self.actions = [_in_order(lists) for lists in by_agent] if actions is None else actions
        self.is_stationary = search.steps is None or not (search.timed or self.is_open() or self._tells_the_time())

    def is_open(self) -> bool:
        """Whether some state leads to one that was not tried."""
        return any((each.outcomes[:, NEXT_STATE] == BEYOND).any() for each in self.found)

    def _tells_the_time(self) -> bool:
        """Whether each state occurs at one step only. With one table, the adversary could then set the clock."""
        found = self._search.found
        return self._search.steps != 1 and all(
            found[0, after].step == each.step + 1 for each in self.found for after in self._live(each.outcomes)
        )

    def _live(self, outcomes: FloatArray) -> set[int]:
        return set(outcomes[:, NEXT_STATE].astype(int).tolist()) - {OVER, BEYOND} - self._search.terminal

    @cached_property
    def _ends_early(self) -> bool:
        """Whether the game has terminal states. If only its last step ended it, one would let TV end it sooner."""
        tried = np.setdiff1d(self._occurring[:-1], -1).tolist()
        ends = [OVER, *self._search.terminal]
        return self.is_stationary or any(np.isin(self.found[at].outcomes[:, NEXT_STATE], ends).any() for at in tried)

    @cached_property
    def _terminal(self) -> list[int]:
        return sorted(self._search.terminal) if self._ends_early else []

    @cached_property
    def _goes_beyond(self) -> bool:
        """Whether `game over` is a state that only the last step leads to. It is then not terminal, and needs rows."""
        if self._ends_early or not self._search.source.names_the_end:
            return False
        last, named = np.setdiff1d(self._occurring[-1], -1).tolist(), list(self._search.terminal)
        return not all(np.isin(self.found[at].outcomes[:, NEXT_STATE], named).all() for at in last)

    @cached_property
    def played_as(self) -> IntArray:
        """`(1, S)` or `(H, S)`: whose rows, among `found`, a state has; -1 if it is terminal, or all play is over.

        A table needs rows for every state, so one that cannot occur at some step copies one that can.
        """
        table = np.pad(self._occurring, ((0, 0), (0, int(self._goes_beyond))), constant_values=-1)
        for layer in table:
            layer[layer < 0] = min(layer[layer >= 0], default=-1)
        table[:, self._terminal] = -1
        return table

    @cached_property
    def _occurring(self) -> IntArray:
        """Like `played_as`, but -1 where a state cannot occur."""
        search = self._search
        places = {place: at for at, place in enumerate(search.found)}
        layers = 1 if self.is_stationary else search.steps or 1
        checks.table_size(f"the table of {search.source.name} (steps x states)", layers, len(search.numbers))
        table = np.full((layers, len(search.numbers)), -1)
        if self.is_stationary or search.timed:
            table[tuple(np.transpose(list(places)))] = np.arange(len(places))
        else:
            following, states = [self._live(each.outcomes) for each in self.found], {at for at, _ in search.starts}
            for layer in table:
                layer[list(states)] = here = [places[0, state] for state in states]
                states = set().union(*(following[at] for at in here))
        return table

    def game(self, horizon: int | None, uncertainty: Uncertainty, discount: float) -> Game:
        """The states in the order found, then the state `game over` if some outcome needs it."""
        search, names = self._search, self._names()
        step, state, actions, outcomes = self._columns()
        next_state, terminal = outcomes[:, NEXT_STATE].astype(np.int64), list(self._terminal)
        if not self.is_stationary:
            is_last = (step + 1 == horizon) & (self.played_as[step, state] >= 0)
            is_unnamed = ~np.isin(next_state, list(search.terminal))
            next_state[is_last & is_unnamed] = OVER if search.source.names_the_end else ANYWHERE
        if (next_state == OVER).any():
            next_state[next_state == OVER] = len(names)
            terminal += [len(names)] * self._ends_early
            names.append("game over" if "game over" not in names else max(names, key=len) + " (game over)")
        initial = np.zeros(len(names))
        for number, chance in search.starts:
            initial[number] += chance
        game = Game.from_outcomes(
            step=None if self.is_stationary else step,
            state=state,
            actions=actions,
            probability=outcomes[:, PROBABILITY],
            next_state=next_state,
            rewards=outcomes[:, REWARDS],
            horizon=horizon,
            num_states=len(names),
            num_actions=[len(own) for own in self.actions],
            uncertainty=uncertainty,
            initial=initial,
            terminal=terminal,
            discount=discount,
        )
        if not self.is_stationary:
            game = game.with_possible_states([np.flatnonzero(layer >= 0) for layer in self._occurring])
        return game.with_names(names)

    def _names(self) -> list[str]:
        names = [str(key) for key in self._search.numbers]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            first, second, *_ = (key for key in self._search.numbers if str(key) == name)
            raise ValueError(f"the states {first!r} and {second!r} differ, but both have the name {name!r}")
        return names

    def _columns(self) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
        """The step, state and actions of every outcome of the game, and its line of `Found.outcomes`."""
        first = self.found[0]
        idle = np.zeros((int(first.outcomes[-1, CHOICE]) + 1, first.outcomes.shape[1]))
        idle[:, CHOICE], idle[:, PROBABILITY], idle[:, NEXT_STATE] = np.arange(len(idle)), 1, OVER
        blocks = [*self.found, first._replace(outcomes=idle)]  # so that -1 picks the idle one
        is_live = ~np.isin(np.arange(self.played_as.shape[1]), self._terminal)
        step, state = np.nonzero(np.broadcast_to(is_live, self.played_as.shape))
        block, lengths = self.played_as[step, state], np.array([len(each.outcomes) for each in blocks])
        counts = lengths[block]
        name = f"the table of {self._search.source.name} (outcomes x columns)"
        checks.table_size(name, int(counts.sum()), 5 + len(self.actions))
        line = np.repeat(lengths.cumsum()[block] - counts.cumsum(), counts) + np.arange(counts.sum())
        numbers = [{Mark.WAIT: 0} | {action: at for at, action in enumerate(own)} for own in self.actions]
        joint_actions = {legal: _joint_actions(legal, numbers) for legal in {each.legal for each in blocks}}
        actions = np.concatenate([joint_actions[each.legal][each.outcomes[:, CHOICE].astype(int)] for each in blocks])
        outcomes = np.concatenate([each.outcomes for each in blocks])
        return np.repeat(step, counts), np.repeat(state, counts), actions[line], outcomes[line]


def _in_order(lists: Sequence[tuple[Any, ...]]) -> list[Any]:
    """An agent's actions in the order met; but integers ascend, if they come from lists that differ."""
    distinct = dict.fromkeys(own for own in lists if own != (Mark.WAIT,))
    actions = list(dict.fromkeys(action for own in distinct for action in own)) or [Mark.WAIT]
    return sorted(actions) if len(distinct) > 1 and all(isinstance(each, Integral) for each in actions) else actions


def _joint_actions(legal: Sequence[Sequence[Any]], numbers: Sequence[dict[Any, int]]) -> IntArray:
    """The numbers of the actions in the product of `legal`, `(choices, n)`."""
    own = [[number[action] for action in actions] for actions, number in zip(legal, numbers, strict=True)]
    return np.stack(np.meshgrid(*own, indexing="ij"), axis=-1).reshape(-1, len(own))

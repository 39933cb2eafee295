"""The outcomes that play has shown, Eq. (6). Memory follows the distinct outcomes seen."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from drmg.estimation.contradictions import REWARD_ROUNDING, check_outcome, check_within_reach
from drmg.game import Game, GameSpec, Outcomes
from drmg.game.layout import Layout
from drmg.game.names import names_of
from drmg.game.reach import ENDED, ReachKind, layer_after
from drmg.game.rows import Rows
from drmg.support import checks
from drmg.support.arrays import FloatArray, IntArray, earlier_equals, first_places, freeze, numbered
from drmg.support.storage import Record

#: Rewards must come from a finite list. These many for one row and next state, or in all, suggest that they do not.
MAX_REWARDS_PER_TRANSITION = 500
MAX_EXTRA_REWARDS = 1_000_000
#: To test a stationary game's steps against each other, they are counted apart in at most this many periods.
_PERIODS = 64


def ending_in(state: Any) -> Any:
    """What stands for the next state of an episode that ends in this terminal one, and the other way round."""
    return ENDED - 1 - state


def _state_of(next_state: IntArray) -> IntArray:
    return np.where(next_state < ENDED, ending_in(next_state), next_state)


def _keys(*columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """The lines of some columns, of which the last holds the rewards."""
    return zip(*(each.tolist() for each in columns[:-1]), zip(*columns[-1].T.tolist(), strict=True), strict=True)


class Seen(NamedTuple):
    """Distinct outcomes, in the order in which they first appeared."""

    row: IntArray
    next_state: IntArray  # ENDED if there is none; or `ending_in` a terminal state, where a set can move it
    rewards: FloatArray  # (outcomes, n)
    first_visit: IntArray  # the visit of its row, from 1, that first showed it
    times: IntArray  # how often it was seen
    by_period: IntArray  # (outcomes, periods), the same for each period of steps


class Counts:
    """Counts transitions, and refuses those that contradict the spec.

    Each step has a layer of rows. A stationary game has two: one pools the steps before the last, and one is the last,
    where nothing shows whether an outcome ends the episode. An endless game has only the first.

    Attributes:
        spec: The spec.
        layout: How the rows are numbered.
        layers: `(H,)`, each step's layer.
        last_layer: That of the last step. An endless game has none, so there it lies past all rows.
        visits: How often each row was played.
        starts: `(S,)`, how many episodes started in each state.
    """

    def __init__(self, spec: GameSpec) -> None:
        steps = np.arange(spec.num_steps)
        pooled = spec.stationary and spec.num_steps > 1
        self.spec, self.layers = spec, (steps == spec.horizon - 1).astype(np.int64) if pooled else steps
        self.last_layer = int(self.layers[-1]) if spec.horizon else 1
        self.layout = Layout(int(self.layers[-1]) + 1, spec.num_states, spec.num_actions, spec.legal)
        self.visits = np.zeros(self.layout.num_rows, np.int64)
        self.starts = np.zeros(spec.num_states, np.int64)
        self._starts, self._reach = self.starts.data, spec.reach(True)
        periods = steps * min(spec.horizon - 1, _PERIODS) // (spec.horizon - 1) if pooled else 0 * steps
        periods = periods if spec.horizon else np.arange(_PERIODS)
        #: Each step's layer and period. An endless game's later steps all have the last of these.
        self._of_step = list(zip(np.resize(self.layers, len(periods)).tolist(), periods.tolist(), strict=True))
        row, next_state, first_visit, times = (np.zeros(64, np.int64) for _ in range(4))
        by_period = np.zeros((64, periods[-1] + 1), np.int64)
        self._hold(Seen(row, next_state, np.zeros((64, spec.num_agents)), first_visit, times, by_period))
        self._slots: dict[tuple[int, int, int, int, Any], tuple[int, int]] = {}
        self._first_rewards: dict[Any, tuple[float, ...]] = {}
        self._row_lengths: defaultdict[int, int] = defaultdict(int)
        self._reward_variants: defaultdict[tuple[int, int], int] = defaultdict(int)

    def _hold(self, room: Seen) -> None:
        self._room = room
        # One by one, memory views are several times faster than arrays.
        self._visits, self._times, self._by_period = self.visits.data, room.times.data, room.by_period.data

    @property
    def seen(self) -> Seen:
        """Views of the outcomes so far."""
        return Seen._make(column[: len(self._slots)] for column in self._room)

    @property
    def times(self) -> IntArray:
        """`seen.times`."""
        return self._room.times[: len(self._slots)]

    def add(self, step: int, state: int, joint_action: int, next_state: int, rewards: Sequence[Any]) -> int:
        """Count one transition, Eq. (6), and return its row. At the last step, `next_state` is always ENDED."""
        layer, period = self._of_step[step if step < len(self._of_step) else -1]
        try:
            slot, row = self._slots[layer, state, joint_action, next_state, rewards]
        except (KeyError, TypeError):
            row = self.layout.row(layer, state, joint_action)
            slot = self._slot_for(row, layer, state, joint_action, next_state, rewards)
        self._times[slot] += 1
        self._by_period[slot, period] += 1
        self._visits[row] += 1
        if not step:
            self._starts[state] += 1
        return row

    def add_all(
        self,
        step: IntArray,
        state: IntArray,
        joint_action: IntArray,
        next_state: IntArray,
        rewards: FloatArray,
        place: Callable[[int], str],
    ) -> None:
        """As `add` for each of N transitions in turn, checking equal ones once. Errors call one `place(index)`."""
        layer, period = np.take(self._of_step, step, axis=0, mode="clip").T
        row = self.layout.row(layer, state, joint_action)
        kind = numbered(row, next_state, *rewards.T)
        firsts, known = first_places(kind), len(self._slots)
        keys = _keys(*(each[firsts] for each in (row, layer, state, joint_action, next_state, rewards)))
        slots = []
        for index, key in zip(firsts.tolist(), keys, strict=True):
            try:
                slots.append(self._slot_for(*key))
            except ValueError as error:
                raise ValueError(f"{place(index)}: {error}") from None
        slot, seen = np.array(slots, np.int64)[kind], self.seen
        new, at = np.unique(slot[firsts], return_index=True)  # rounding may have made several kinds one outcome
        seen.first_visit[known:] += earlier_equals(row)[firsts[at[new >= known]]]
        np.add.at(seen.times, slot, 1)
        np.add.at(seen.by_period.reshape(-1), slot * seen.by_period.shape[1] + period, 1)
        np.add.at(self.visits, row, 1)
        np.add.at(self.starts, state[step == 0], 1)

    def _slot_for(
        self, row: int, layer: int, state: int, joint_action: int, next_state: int, given: Sequence[Any]
    ) -> int:
        payer = (state, joint_action) if self.spec.stationary else row  # both layers of a stationary game pay alike
        earlier = self._first_rewards.get(payer)
        rewards = self._without_rounding(given, earlier)
        key = layer, state, joint_action, next_state, rewards
        if key not in self._slots:
            self._check_new(row, *key, earlier)
            slot = len(self._slots)
            if slot == len(self._room.times):
                self._hold(Seen._make(np.concatenate([each, np.zeros_like(each)]) for each in self._room))
            room = self._room
            room.row[slot], room.next_state[slot], room.rewards[slot] = row, next_state, rewards
            room.first_visit[slot] = self._visits[row] + 1
            self._slots[key], self._first_rewards[payer] = (slot, row), earlier or rewards
            self._row_lengths[row] += 1
            self._reward_variants[row, next_state] += 1
        return self._slots[key][0]

    def _without_rounding(self, given: Sequence[Any], earlier: tuple[float, ...] | None) -> tuple[float, ...]:
        """Undo what float32 or a spreadsheet did to rewards at the edge of their range, or stated to be fixed."""
        rewards = list(map(float, given))
        if tuple(rewards) == earlier:
            return earlier
        for agent, (reward, (low, high)) in enumerate(zip(rewards, self.spec.reward_range, strict=True)):
            nearest = earlier[agent] if earlier and self.spec.deterministic_rewards else min(max(reward, low), high)
            if abs(reward - nearest) <= REWARD_ROUNDING * max(-low, high) < math.inf:
                rewards[agent] = nearest
        return tuple(rewards)

    def _check_new(
        self,
        row: int,
        layer: int,
        state: int,
        joint_action: int,
        next_state: int,
        rewards: tuple[float, ...],
        earlier: tuple[float, ...] | None,
    ) -> None:
        spec = self.spec
        try:
            if spec.legal.unavailable and not spec.legal.at(layer)[state, joint_action]:
                raise ValueError("these actions were played, but the spec says that they are not legal")
            before_last_step, place = layer < self.last_layer, max(next_state, ENDED)
            check_outcome(spec, state, place, rewards, earlier, self._row_lengths[row] + 1, before_last_step)
            if before_last_step and not spec.stationary:
                check_within_reach(self._reach, layer, state, place)
            if (
                self._reward_variants.get((row, next_state), 0) >= MAX_REWARDS_PER_TRANSITION
                or len(self._slots) - len(self._reward_variants) >= MAX_EXTRA_REWARDS
            ):
                raise ValueError(
                    f"rewards keep taking new values (now {list(rewards)}), so the game is not tabular: round them. The"
                    f" limit is {MAX_REWARDS_PER_TRANSITION} for one transition and {MAX_EXTRA_REWARDS:,} in all"
                )
        except ValueError as error:
            raise ValueError(f"at {self.describe(row)}: {error}") from None

    def forget_order(self) -> None:
        """Assume that each row showed its outcomes as late as it can have, which gives the widest confidence sets."""
        (rows, order), seen = self.rows(), self.seen
        owners, places = rows.owners(), np.arange(len(order))
        latest = self.visits[owners] - (rows.start[owners + 1] - 1 - places)
        seen.first_visit[order] = np.where(places == rows.start[owners], 1, latest)

    def describe(self, row: int) -> str:
        """What messages call a row."""
        layout = self.layout._replace(steps=None) if self.spec.stationary else self.layout
        return layout.describe(layout.row(*self.layout.place(row)))

    def rows(self, size: int | None = None) -> tuple[Rows, IntArray]:
        """The first `size` outcomes seen, as rows with probabilities of 0; and where in `seen` each of them stands."""
        seen = self.seen
        order = np.argsort(seen.row[:size], kind="stable")
        start = np.append(0, np.cumsum(np.bincount(seen.row[:size], minlength=len(self.visits))))
        next_state, live = seen.next_state[order], int(self.spec.terminal_mask.argmin())
        reached = np.where(next_state == ENDED, live, _state_of(next_state)).astype(np.int32)
        return freeze(Rows(start, np.zeros(len(order)), reached, seen.rewards[order], next_state < 0)), order

    def game(self) -> Game:
        """The estimated game, whose rows hold the frequencies of Eq. (5).

        A row that has not been played pays the lowest reward, and stays in its state if it can. Play starts where the
        episodes started; before the first, in each of the spec's start states alike.
        """
        spec, seen = self.spec, self.seen
        layout = self.layout._replace(steps=None) if spec.stationary else self.layout
        kept = seen.row < layout.num_rows  # a stationary game's last step does not show where its outcomes lead
        unplayed = np.flatnonzero((self.visits[: layout.num_rows] == 0) & layout.legal_rows())
        step, state, joint_action = layout.place(np.append(seen.row[kept], unplayed))
        next_state = np.append(seen.next_state[kept], self._staying(*layout.place(unplayed)[:2]))
        rewards = np.vstack([seen.rewards[kept], np.tile(np.array(spec.reward_range)[:, 0], (len(unplayed), 1))])
        outcomes = Outcomes(
            step=None if spec.stationary else step,
            state=state,
            actions=layout.actions(joint_action),
            probability=np.append(frequencies(seen.times, self.visits[seen.row])[kept], np.ones(len(unplayed))),
            next_state=np.where(next_state == ENDED, state, _state_of(next_state)),
            rewards=rewards,
            ends=(next_state == ENDED) & (step < self.last_layer),
        )
        return game_of(spec, outcomes, self.starts)

    def _staying(self, step: IntArray, state: IntArray) -> IntArray:
        """Each state itself, if it can occur at the next step; or else the first that can."""
        following = layer_after(self._reach, step)
        first = np.append(np.arange(self.spec.num_states), ENDED)[self._reach.argmax(axis=1)]
        return np.where(self._reach[following, state], state, first[following])

    def to_record(self) -> Record:
        """The outcomes in the order in which they first appeared."""
        return self.seen._asdict() | {"starts": self.starts}

    @classmethod
    def from_record(cls, spec: GameSpec, record: Record) -> Self:
        """Rebuild what `to_record` gave."""
        counts = cls(spec)
        rows = checks.indices("row", record["row"], len(counts.visits))
        checks.indices("next_state + S + 1", record["next_state"] + spec.num_states + 1, 2 * spec.num_states + 1)
        for key in _keys(rows, *counts.layout.place(rows), record["next_state"], record["rewards"]):
            counts._slot_for(*key)
        for name in ("times", "first_visit", "by_period"):
            getattr(counts.seen, name)[:] = checks.indices(name, record[name])
        np.add.at(counts.visits, rows, record["times"])
        counts.starts[:] = checks.indices("starts", record["starts"])
        return counts

    def __reduce__(self) -> tuple[Any, ...]:
        return Counts.from_record, (self.spec, self.to_record())


_SHARED_WITH_GAMES = ("horizon", "num_states", "num_actions", "uncertainty", "legal", "discount")


def game_of(spec: GameSpec, outcomes: Outcomes, starts: IntArray | None = None) -> Game:
    """The game with these outcomes, and all else from `spec`. Without any `starts`, its start states count alike."""
    if starts is None or not starts.any():
        starts = np.bincount(spec.start_states, minlength=spec.num_states)
    game = Game.from_outcomes(
        **outcomes._asdict(),
        initial=starts / starts.sum(),
        terminal=spec.terminal_states,
        **{name: getattr(spec, name) for name in _SHARED_WITH_GAMES},
    )
    names = spec.state_names, spec.action_names, names_of(spec).agents or None
    if spec.possible_states or spec.earliest_end > 1:
        ends_early = game.ends_early if spec.ends_early is None else spec.ends_early
        game = game.with_reach(ReachKind.BY_STEP, spec.reach(ends_early))
    return game.with_names(*names)


def frequencies(times: IntArray, visits: IntArray) -> FloatArray:
    """The estimated probability of outcomes, from how often they and their rows were seen, Eq. (5)."""
    return times / np.maximum(visits, 1)

"""One move of an OpenSpiel game: from a state in which all players act to the next such, through any chance nodes."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

#: A `pyspiel.State`.
State: TypeAlias = Any

#: The most chance outcomes that one move may pass through.
MAX_DRAWS = 100_000


class Result(NamedTuple):
    """One way in which a move can turn out."""

    probability: float
    state: State | None  # None once the game is over
    rewards: tuple[float, ...]


class Moves:
    """Plays a game in which every player has the same actions in every state.

    Attributes:
        name: What messages call the game.
        starts: The states in which the first move is made, with their probabilities.
        legal: Each player's actions, as OpenSpiel numbers them.
    """

    def __init__(self, game: Any) -> None:
        self.name, self._players = game.get_type().short_name, game.num_players()
        self.starts = list(self._resolve(game.new_initial_state()))
        if any(state.is_terminal() or any(state.returns()) for _, state in self.starts):
            raise ValueError(f"{self.name} can end or pay before anyone has moved")
        self.legal = self._legal(self.starts[0][1])

    @property
    def num_actions(self) -> tuple[int, ...]:
        return tuple(map(len, self.legal))

    def joint_actions(self) -> Iterator[tuple[int, ...]]:
        """All of them, in the order of a game's rows."""
        return itertools.product(*self.legal)

    def action_names(self) -> list[list[str]] | None:
        """What OpenSpiel calls each player's actions, if that tells them apart."""
        start = self.starts[0][1]
        names = [[start.action_to_string(player, action) for action in own] for player, own in enumerate(self.legal)]
        return names if all(len(set(own)) == len(own) for own in names) else None

    def check(self, state: State) -> None:
        """Refuse a state whose actions are not those of the start."""
        for player, (own, usual) in enumerate(zip(self._legal(state), self.legal, strict=True)):
            if own != usual:
                raise ValueError(
                    f"the legal actions of {self.name} vary by state: player {player} has {len(usual)} at the start,"
                    f" and another set of {len(own)} after the history {state.history()}"
                )

    def play(self, state: State, actions: tuple[int, ...]) -> Iterator[Result]:
        """The results of a joint action. `state` is left as it is."""
        before, after = state.returns(), state.clone()
        after.apply_actions(list(actions))
        for probability, result in self._resolve(after):
            yield Result(probability, None if result.is_terminal() else result, _rewards(before, result))

    def _legal(self, state: State) -> list[list[int]]:
        if not state.is_simultaneous_node():
            raise ValueError(f"in {self.name}, one player moves alone after the history {state.history()}")
        return [state.legal_actions(player) for player in range(self._players)]

    def _resolve(self, state: State) -> Iterator[tuple[float, State]]:
        pending = [(1.0, state)]
        for _ in range(MAX_DRAWS):
            reach, state = pending.pop()
            if state.is_terminal() or not state.is_chance_node():
                yield reach, state
            else:
                pending += [(reach * p, state.child(draw)) for draw, p in reversed(state.chance_outcomes()) if p > 0]
            if not pending:
                return
        raise ValueError(f"one move of {self.name} has more than {MAX_DRAWS:,} chance outcomes")


def _rewards(before: Any, state: State) -> tuple[float, ...]:
    """What a move added to the returns. Where `rewards()` agrees it is taken, since it has no rounding error."""
    gains = tuple(now - then for now, then in zip(state.returns(), before, strict=True))
    if not any(gains):
        return gains
    stated = tuple(state.rewards())
    return stated if all(map(math.isclose, stated, gains)) else gains

"""What a file holds of a game, and its checksum. Both must mean the same in every later release."""

import hashlib
from typing import TYPE_CHECKING, TypeVar

from drmg.game.dropped import Zero
from drmg.support.storage import Record
from drmg.uncertainty import UncertaintySet

if TYPE_CHECKING:
    from drmg.game.game import Game

AnyGame = TypeVar("AnyGame", bound="Game")


def checksum(game: "Game") -> str:
    """`Game.checksum`."""
    sizes = (game.horizon, game.layout[:3], game.terminal, *([game.discount] if game.discount < 1 else []))
    digest = hashlib.sha256(repr(sizes).encode())
    for array in (game.initial, *game.rows):
        digest.update(array.data)
    return digest.hexdigest()


def settings(game: "Game") -> Record:
    """The game's sizes, start, terminal states and discount, as arguments of `Game.from_outcomes`."""
    names = ("horizon", "num_states", "num_actions", "initial", "terminal", "discount")
    return {name: getattr(game, name) for name in names}


def to_record(game: "Game") -> Record:
    """What `Game.save` stores. The legal actions are those that have outcomes."""
    return {
        "arguments": settings(game) | game.outcomes()._asdict(),
        "uncertainty": [each.to_record() for each in game.uncertainty],
        "names": {"states": game.state_names, "actions": game.action_names, "agents": game.agent_names},
        "possible_states": game.possible_states,
        "rewarded_by_next_state": game._rewarded_by_next_state,
        "zeros": [list(zero) for zero in game._zeros],
    }


def from_record(kind: type[AnyGame], record: Record) -> AnyGame:
    """Rebuild what `to_record` gave. A file of format version 1 has no zeros and no possible states."""
    sets = [UncertaintySet.from_record(each) for each in record["uncertainty"]]
    game = kind.from_outcomes(**record["arguments"], uncertainty=sets)
    game._set(_rewarded_by_next_state=tuple(record["rewarded_by_next_state"]))
    game._set(_zeros=tuple(Zero(*zero) for zero in record.get("zeros", ())))
    return game.with_names(**record["names"]).with_possible_states(record.get("possible_states"))

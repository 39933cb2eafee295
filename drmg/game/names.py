"""The names of agents, states and actions. By the last two, a policy is matched to a game."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

#: The states' names, and then each agent's action names. Any of them, or the whole, is empty where there are none.
Names: TypeAlias = tuple[tuple[str, ...], ...]


def agent_names(num_agents: int) -> tuple[str, ...]:
    """What environments call the agents."""
    return tuple(f"player_{agent}" for agent in range(num_agents))


def checked_names(
    states: Sequence[str] | None, actions: Sequence[Sequence[str]] | None, num_states: int, num_actions: Sequence[int]
) -> tuple[tuple[str, ...] | None, Names | None]:
    """A distinct name for each state, and for each agent's actions. What is None stays so."""
    if actions is not None and len(actions) != len(num_actions):
        raise ValueError(f"actions must hold a list of names for each of {len(num_actions)} agents: {actions!r}")
    own = (
        _distinct(f"actions[{at}]", names, num_actions[at])
        for at, names in enumerate(() if actions is None else actions)
    )
    return None if states is None else _distinct("states", states, num_states), tuple(own) or None


def checked_agent_names(given: Sequence[str], keys: tuple[str, ...]) -> tuple[str, ...]:
    """A distinct name for each agent. None may be another agent's key, such as `player_1`, which keeps its meaning."""
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) and name for name in given):
        raise ValueError(f"agents must be a list of {len(keys)} names, not {given!r}")
    names = _distinct("agents", given, len(keys))
    for agent, name in enumerate(names):
        if name in keys and name != keys[agent]:
            raise ValueError(f"agent {agent} cannot have the name {name!r}, which means agent {keys.index(name)}")
    return names


def _distinct(what: str, given: Sequence[str], count: int) -> tuple[str, ...]:
    result = tuple(str(name) for name in given)
    if len(result) != count or len(set(result)) != count:
        raise ValueError(f"{what} must be {count} distinct names, not {len(set(result))} distinct of {len(result)}")
    return result


def named_state(names: Sequence[str], name: str) -> int:
    """The number of the state with this name."""
    if name not in names:
        hint = "".join(f" (did you mean {near!r}?)" for near in difflib.get_close_matches(name, names, n=1))
        raise ValueError(f"the game has no state with the name {name!r}{hint}")
    return names.index(name)


def label(names: Sequence[str] | None, number: int, prefix: str = "") -> str:
    """The name of a state or an action; or, where there are no `names`, its number after the `prefix`."""
    return names[number] if names else f"{prefix}{number}"


def joint_action_label(names: Sequence[Sequence[str]] | None, actions: Iterable[int]) -> str:
    """Such as `(left, stay)`, from each agent's action names and action."""
    labels = [label(names[agent] if names else None, action) for agent, action in enumerate(actions)]
    return labels[0] if len(labels) == 1 else f"({', '.join(labels)})"


def names_of(game: Any) -> Names:
    """Those of a `Game` or a `GameSpec`."""
    if game.state_names is None and game.action_names is None:
        return ()
    return (game.state_names or (), *(game.action_names or ()))


def renumbering(what: str, own: Names, wanted: Names) -> dict[int, list[int]]:
    """For each list of names that `own` has in another order, where the `wanted` ones stand in it.

    List 0 is the states', and list 1 + i agent i's. Lists that only one side has are taken to agree.
    """
    orders = {}
    for axis, (names, theirs) in enumerate(zip(own, wanted, strict=False)):
        if names and theirs and names is not theirs and names != theirs:
            places = {name: place for place, name in enumerate(names)}
            if unknown := [name for name in theirs if name not in places]:
                kind = f"action {unknown[0]!r} of agent {axis - 1}" if axis else f"state {unknown[0]!r}"
                raise ValueError(f"{what} was made for a game with other names: it has no {kind}")
            orders[axis] = [places[name] for name in theirs]
    return orders


def check_same_numbering(what: str, own: Names, wanted: Names) -> None:
    """Refuse `what`, whose names are `own`, unless its numbers mean what they do in a game with the `wanted` names."""
    for axis, order in renumbering(what, own, wanted).items():
        at = next(at for at, place in enumerate(order) if place != at)
        raise ValueError(
            f"{what} numbers its states or actions otherwise than this game: {at} is {own[axis][at]!r} there and"
            f" {wanted[axis][at]!r} here. Were the lines of a table reordered?"
        )

"""Reads what `reset` and `step` return, by a spec."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from drmg.game.spec import GameSpec


def state_of(spec: GameSpec, observations: Mapping[Any, Any]) -> int:
    """The state that the observations show."""
    state = spec.read_state(observations)
    if not 0 <= state < spec.num_states:
        raise ValueError(f"the observations show state {state}, but the spec's states are 0 to {spec.num_states - 1}")
    return state


def in_agent_order(spec: GameSpec) -> Callable[[Mapping[Any, Any]], tuple[Any, ...]]:
    """A function that turns a dict by agent into a tuple."""
    if spec.num_agents > 1:
        return itemgetter(*spec.agents)
    (agent,) = spec.agents
    return lambda by_agent: (by_agent[agent],)


def how_it_ends(terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]) -> tuple[bool, bool]:
    """Whether the episode has terminated, and whether it is over in either way. All agents must agree."""
    if any(terminations.values()):
        if all(terminations.values()):
            return True, True
    elif not any(truncations.values()):
        return False, False
    elif all(truncations.values()):
        return False, True
    raise ValueError(
        f"all agents must leave the episode together, but terminations are {terminations} and truncations {truncations}"
    )

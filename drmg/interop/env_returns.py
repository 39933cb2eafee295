"""Reads what `reset` and `step` return, by a spec."""

import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter, sub
from typing import Any

from drmg.game import Game
from drmg.game.names import align, names_of
from drmg.game.spec import GameSpec
from drmg.interop.env_spaces import under_kernel_wrapper


def _check_numbered_like(spec: GameSpec, other: Any, what: str) -> None:
    """Refuse a spec that does not number as the game or spec `other` does. Play gives numbers, and never names."""
    sides = names_of(spec), names_of(other)
    if moved := align("the spec", *sides).moved:
        own, theirs = (reprlib.repr(getattr(side, moved) or "0, 1, ...") for side in sides)
        raise ValueError(f"the spec numbers its {moved} otherwise than {what}: they are {own} there, and {theirs} here")


def check_describes(spec: GameSpec, game: Any, what: str) -> None:
    """Refuse a spec that lacks the sizes of a game, or numbers it otherwise."""
    for name in ("horizon", "num_states", "num_actions"):
        if (stated := getattr(spec, name)) != getattr(game, name):
            names = game.state_names if name == "num_states" else None
            hint = f": {reprlib.repr(names)}. Call each state by the env's number, or list all in states=" * bool(names)
            raise ValueError(f"the spec has {name}={stated}, but {what} has {getattr(game, name)}{hint}")
    _check_numbered_like(spec, game, what)


def check_reads(spec: GameSpec, env: Any) -> None:
    """Refuse a spec that would take an env's states, actions or agents for others."""
    stated = getattr(getattr(env, "unwrapped", None), "game_spec", None)
    if stated is not None and stated.num_states == spec.num_states:
        _check_numbered_like(spec, stated, "the env")


def check_state(read: int, env: Any) -> None:
    """Refuse a state that was `read` from the observations of a bare `GameEnv`, unless the env is in it."""
    if read != env.current_state:
        raise ValueError(
            f"at step {env.current_step}, the spec reads state {read}, but the env is in state {env.current_state}:"
            " facts and policies speak of the env's game, so state_fn must give that game's numbers"
        )


def state_of(spec: GameSpec, observations: Mapping[Any, Any]) -> int:
    """The state that the observations show."""
    try:
        state = spec.read_state(observations)
    except KeyError:
        check_present(spec.agents, observations)
        raise
    if not 0 <= state < spec.num_states:
        raise ValueError(f"the observations show state {state}, but the spec's states are 0 to {spec.num_states - 1}")
    return state


def check_present(agents: Sequence[Any], present: Collection[Any]) -> None:
    """Refuse an episode that some agent joins late or leaves early."""
    if set(agents) != set(present):
        raise ValueError(
            f"all agents must start and leave the episode together, with none joining late, but the game has"
            f" {list(agents)} and the env now has {list(present)}"
        )


def in_agent_order(spec: GameSpec) -> Callable[[Mapping[Any, Any]], tuple[Any, ...]]:
    """A function that turns a dict by agent into a tuple."""
    if spec.num_agents > 1:
        return itemgetter(*spec.agents)
    return partial(_only, *spec.agents)


def action_numbers(actions: Iterable[Any], first_actions: Sequence[int]) -> tuple[int, ...]:
    """The numbers, from 0, of each agent's action as the env takes it."""
    return tuple(map(sub, map(int, actions), first_actions) if first_actions else map(int, actions))


def _only(agent: Any, by_agent: Mapping[Any, Any]) -> tuple[Any]:
    return (by_agent[agent],)


def how_it_ends(terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]) -> tuple[bool, bool]:
    """Whether the episode has terminated, and whether it is over in either way. All agents must leave at once.

    It has terminated if any agent has. No game goes on without one of its agents, so nothing follows for the others
    either, even if the env calls them truncated.
    """
    terminated = any(terminations.values())
    if not terminated and not any(truncations.values()):
        return False, False
    if all(terminations.get(agent) or truncations.get(agent) for agent in (*terminations, *truncations)):
        return terminated, True
    raise ValueError(
        f"all agents must leave the episode together, but terminations are {terminations} and truncations {truncations}"
    )


#: In place of a game's checksum, for play under a kernel wrapper or in more than one game.
MIXED = "mixed"
MIXED_PLAY = "the learner has played under a kernel wrapper, or in another game"


class FirstObservations(dict[str, Any]):
    """What `reset` of our envs returns. By it, a learner notices an episode that it must not take for evidence.

    Attributes:
        draws: The latest seed, and how many numbers have been drawn since; None if the seed is not known.
        source: The checksum of the game that the episode is drawn from, or `MIXED`.
    """

    __slots__ = ("draws", "source")
    draws: tuple[int, int] | None
    source: str

    @classmethod
    def of(cls, observations: Mapping[str, Any], draws: tuple[int, int] | None, source: str) -> "FirstObservations":
        """A copy of `observations` that says so."""
        first = cls(observations)
        first.draws, first.source = draws, source
        return first


def joint_source(earlier: str | None, source: str | None) -> str | None:
    """Where all play came from, after some from each of two sources. None stands for a source that is not known."""
    return MIXED if earlier and source and earlier != source else source or earlier


def held_game(env: Any) -> Game | None:
    """The game that one of our envs holds."""
    game = getattr(getattr(env, "unwrapped", None), "game", None)
    return game if isinstance(game, Game) else None


def source_of(env: Any) -> str | None:
    """The checksum of the game that one of our envs plays, or `MIXED` under a kernel wrapper; None for other envs."""
    bare: Any = getattr(env, "unwrapped", None)
    game = held_game(env)
    if under_kernel_wrapper(env):
        return MIXED
    if hasattr(bare, "others_thresholds"):  # a seat, which faces a game of its own
        return str(bare.checksum())
    return game.checksum() if game else None

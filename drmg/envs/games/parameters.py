"""Parameters that several games share."""

from collections.abc import Sequence

import numpy as np

from drmg.game.game import Uncertainty
from drmg.support import checks
from drmg.support.arrays import IntArray
from drmg.support.seeding import game_generator

#: A built-in game with more outcomes than this is refused before it is built.
MAX_OUTCOMES = 20_000_000


def action_counts(agents: int, actions: int | Sequence[int]) -> tuple[int, ...]:
    """Each agent's action count, from one count for all or a list of them."""
    agents = checks.integer("agents", agents, 1, checks.MAX_AGENTS)
    if not isinstance(actions, Sequence | np.ndarray) or isinstance(actions, str):
        return (checks.integer("actions", actions, 1),) * agents
    if len(actions) != agents:
        raise ValueError(f"actions must be one count, or one for each of {agents} agents, not {actions!r}")
    return checks.action_counts(actions)


def outcome_grid(*sizes: int) -> list[IntArray]:
    """One column per size, together listing every combination, last column fastest."""
    if np.prod(sizes, dtype=object) > MAX_OUTCOMES:
        count = " x ".join(map(str, sizes))
        raise ValueError(f"these parameters give {count} outcomes; a built-in game may have {MAX_OUTCOMES:,}")
    return list(np.indices(sizes).reshape(len(sizes), -1))


def secret_action(secret: Sequence[int] | None, num_actions: tuple[int, ...], game_seed: int) -> tuple[int, ...]:
    """The given joint action, or one drawn from `game_seed`."""
    random = game_generator(game_seed)
    if secret is None:
        return tuple(int(random.randint(count)) for count in num_actions)
    if np.shape(secret) != (len(num_actions),):
        raise ValueError(f"secret must hold one action for each of {len(num_actions)} agents, not {secret!r}")
    return tuple(checks.integer(f"secret[{at}]", secret[at], 0, count - 1) for at, count in enumerate(num_actions))


def paper_radius(radius: float | None, default: float, uncertainty: Uncertainty | None) -> float:
    """The radius of the paper's ball, which `uncertainty` would replace."""
    if radius is not None and uncertainty is not None:
        raise ValueError(f"give radius ({radius!r}) or uncertainty ({uncertainty!r}), not both")
    return default if radius is None else checks.number("radius", radius, 0)

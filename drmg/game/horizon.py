"""A game's horizon, discount and sizes. A game whose horizon is None is *endless*."""

import math
from typing import Any, TypeAlias

from drmg.support import checks

#: A number of steps, or None. `Any` stands for None, so that code which has told the two apart need not ask again.
Horizon: TypeAlias = int | Any

MAX_HORIZON = 100_000
#: Rounding errors in an endless game grow like `1 / (1 - discount)`.
MAX_ENDLESS_DISCOUNT = 0.999999


class Sizes:
    """What follows from the horizon and the action counts, for a game and for its spec."""

    horizon: Horizon
    num_actions: tuple[int, ...]

    @property
    def num_agents(self) -> int:
        """n."""
        return len(self.num_actions)

    @property
    def num_steps(self) -> int:
        """The length of a policy's step axis: H, or 1 in an endless game."""
        return self.horizon or 1

    @property
    def num_joint_actions(self) -> int:
        """The product of the agents' action counts."""
        return math.prod(self.num_actions)


def step_axis(horizon: Horizon) -> int:
    """The length of a policy's step axis: the horizon, or 1 in an endless game."""
    return 1 if horizon is None else checks.integer("horizon", horizon, 1, MAX_HORIZON)


def checked_discount(discount: float, horizon: Horizon) -> float:
    """A discount in (0, 1], and below 1 in an endless game."""
    if not checks.number("discount", discount, 0, 1) > 0:
        raise ValueError(f"discount must be above 0, not {discount!r}: for one step alone, use horizon=1")
    if horizon is None and discount > MAX_ENDLESS_DISCOUNT:
        raise ValueError(
            f"an endless game needs a discount of at most {MAX_ENDLESS_DISCOUNT}, not {discount!r}: give a lower"
            " discount, or a horizon"
        )
    return float(discount)


def ample_horizon(discount: float, share: float = 0.01) -> int:
    """The fewest steps after which less than this `share` of an endless game's discounted weight is left."""
    return math.floor(math.log(share) / math.log(discount)) + 1


def weighty_steps(horizon: Horizon, discount: float) -> int:
    """The horizon; or in an endless game, the steps that carry all but 0.01% of the discounted weight."""
    return horizon or ample_horizon(discount, 1e-4)


def require_horizon(who: str, horizon: Horizon, discount: float) -> None:
    """Refuse an endless game, and say which horizon would serve in its place."""
    if horizon is None:
        steps = ample_horizon(discount)
        raise ValueError(
            f"{who} needs a horizon, but the game is endless. At discount {discount:g}, horizon={steps} leaves an error"
            f" below 1% of the largest possible value: use game.with_horizon({steps})"
        )

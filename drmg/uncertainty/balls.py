"""Every agent's set in the form that compiled code takes, and the one function through which it finds a worst case.

Sets are called by pointer. So planners compile once for every mix of sets, and a set compiles only when it is used.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import address, inner

if TYPE_CHECKING:
    from drmg.uncertainty.base import UncertaintySet

_VECTOR = types.float64[::1]
_WORST_CASE = types.float64(_VECTOR, _VECTOR, types.float64, types.float64, _VECTOR, _VECTOR)


class Balls(NamedTuple):
    """The sets of n agents. It holds addresses, so it must never be stored or sent to another process."""

    function: IntArray  # (n,) the address of each set's `worst_case`
    leaves_support: BoolArray  # (n,)
    radius: FloatArray  # (n, H, S)
    table: FloatArray  # the sets' tables, end to end
    table_start: IntArray  # (n + 1,)


def pack_balls(sets: Sequence["UncertaintySet"], horizon: int, num_states: int) -> Balls:
    """Compile `sets`, one per agent, and gather them."""
    return Balls(
        function=np.array([address(each.worst_case, _WORST_CASE) for each in sets], dtype=np.int64),
        leaves_support=np.array([each.leaves_support for each in sets]),
        radius=np.array([each.radii(horizon, num_states) for each in sets], order="C"),
        table=np.concatenate([each.table for each in sets]),
        table_start=np.cumsum([0, *(len(each.table) for each in sets)], dtype=np.int64),
    )


@inner(inline="always")
def worst_case(
    balls: Balls, agent: int, radius: float, p: FloatArray, x: FloatArray, floor: float, q: FloatArray
) -> float:
    """`UncertaintySet.worst_case` of one agent's set, with the same arguments, but for any radius."""
    value = worst_case_or_nan(balls, agent, radius, p, x, floor, q)
    if value != value:
        raise ValueError("an uncertainty set found no worst case: a probability or radius is beyond its limits")
    return value


@inner(inline="always")
def worst_case_or_nan(
    balls: Balls, agent: int, radius: float, p: FloatArray, x: FloatArray, floor: float, q: FloatArray
) -> float:
    """`worst_case` for a caller that can name the row which failed."""
    if radius > 0:
        table = balls.table[balls.table_start[agent] : balls.table_start[agent + 1]]
        return _call(balls.function[agent], p, x, floor, radius, table, q[: len(p) + 1])
    return _nominal_case(p, x, q)


@inner
def _nominal_case(p: FloatArray, x: FloatArray, q: FloatArray) -> float:
    excess = 0.0
    for outcome in range(len(p)):
        q[outcome] = p[outcome]
        excess += p[outcome] * (x[outcome] - x[0])
    q[len(p)] = 0.0
    return x[0] + excess


@intrinsic
def _call(_: Any, function: Any, p: Any, x: Any, floor: Any, radius: Any, table: Any, q: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [context.get_value_type(each) for each in _WORST_CASE.args])
        return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])

    return types.float64(types.int64, *_WORST_CASE.args), generate

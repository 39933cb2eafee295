"""From Q to a state's value, and to what an agent earns there by deviating."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from drmg.bellman.backup import ILLEGAL, back_up_state, look_ahead, new_scratch
from drmg.bellman.model import Model
from drmg.equilibria.concepts import Deviation, deviation_value, expectation, mark_reachable
from drmg.support import threads
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import compiled, typed_once

#: Each agent's number of actions.
ActionCounts: TypeAlias = Sequence[int] | IntArray
_ALL_STATES = np.ones(0, bool)


@compiled
def state_values(policy: FloatArray, q: FloatArray) -> FloatArray:
    """Average Q under the joint policy, Eq. (17). policy: (S, A), q: (n, S, A) -> (n, S)."""
    if policy.shape != q.shape[1:]:
        raise ValueError("the policy must have shape (S, A), and q (n, S, A)")
    values = np.empty(q.shape[:2])
    for agent in range(len(q)):
        for state in range(len(policy)):
            values[agent, state] = expectation(q[agent, state], policy[state])
    return values


def deviation_values(policy: FloatArray, q: FloatArray, num_actions: IntArray, deviation: Deviation) -> FloatArray:
    """The most that each agent earns by deviating from the policy. policy: (S, A), q: (n, S, A) -> (n, S)."""
    return _deviation_values(policy, q, num_actions, int(deviation))


@compiled
def _deviation_values(policy: FloatArray, q: FloatArray, num_actions: IntArray, kind: int) -> FloatArray:
    values, scratch = np.empty(q.shape[:2]), np.empty(q.shape[2])
    for agent in range(len(q)):
        for state in range(len(policy)):
            values[agent, state] = deviation_value(q[agent, state], policy[state], num_actions, agent, kind, scratch)
    return values


@compiled
def bounding_values(
    policy: FloatArray, lower_q: FloatArray, upper_q: FloatArray, num_actions: IntArray, deviation: int
) -> FloatArray:
    """The `state_values` of a lower and an upper Q, Eqs. (11) and (10). policy: (S, A), each Q: (n, S, A) -> (2, n, S).

    The upper ones are raised to the `deviation_values`. At an exact equilibrium of the upper Q that changes nothing,
    but it keeps a certificate from resting on the solver's tolerance.
    """
    if lower_q.shape != upper_q.shape or policy.shape != upper_q.shape[1:]:
        raise ValueError("the policy must have shape (S, A), and each Q (n, S, A)")
    agents, states, size = upper_q.shape
    values, scratch = np.empty((2, agents, states)), np.empty(size)
    for agent in range(agents):
        for state in range(states):
            play, upper = policy[state], upper_q[agent, state]
            deviating = deviation_value(upper, play, num_actions, agent, deviation, scratch)
            values[0, agent, state] = expectation(lower_q[agent, state], play)
            values[1, agent, state] = max(expectation(upper, play), deviating)
    return values


def by_own_action(table: np.ndarray, num_actions: ActionCounts, agent: int) -> np.ndarray:
    """`(S, A)` -> `(S, the agent's action, the others' joint action)`."""
    return np.moveaxis(table.reshape(-1, *num_actions), 1 + agent, 1).reshape(len(table), num_actions[agent], -1)


def replies(
    policy: FloatArray, q: FloatArray, num_actions: ActionCounts, agent: int, deviation: Deviation
) -> FloatArray:
    """What an agent earns by each action in the draws of each that it is told. policy, q: (S, A) -> (S, R, A_i).

    R is A_i, but 1 for a coarse deviation, which is told nothing. An illegal action earns `ILLEGAL`.
    """
    told, q = by_own_action(policy, num_actions, agent), by_own_action(q, num_actions, agent)
    if deviation is Deviation.COARSE:
        told = told.sum(axis=1, keepdims=True)
    legal: Any = q > ILLEGAL
    return np.where(legal.any(axis=2)[:, None], told @ np.where(legal, q, 0.0).swapaxes(1, 2), ILLEGAL)


def best_deviation(
    policy: FloatArray, num_actions: IntArray, agent: int, deviation: Deviation, q: FloatArray
) -> FloatArray:
    """The policy that earns `deviation_values`. policy, q: (S, A) -> (S, A)."""
    if deviation is Deviation.JOINT:
        return np.where(np.arange(q.shape[1]) == q.argmax(axis=1)[:, None], 1.0, 0.0)
    reply = replies(policy, q, num_actions, agent, deviation).argmax(axis=2)
    told = policy.reshape(len(q), int(num_actions[:agent].prod()), int(num_actions[agent]), -1)
    taken = reply[..., None] == np.arange(num_actions[agent])
    return np.einsum("sbrc,sra->sbac", told, taken, order="C").reshape(policy.shape)


def policy_backup(
    model: Model,
    blocks: list[slice],
    step: int,
    policy: FloatArray,
    deviation: Deviation,
    later: FloatArray,
    first_agent: int = 0,
    stale: BoolArray = _ALL_STATES,
) -> FloatArray:
    """A step's values and deviation values, from those of the next. policy: (S, A), later: (2, n, S) -> (2, n, S).

    It is `robust_q`, `state_values` and `deviation_values` in one, and backs up only the rows that those would read.
    `later` may hold the values alone, and those of k agents from `first_agent` on: `(1, k, S)`. Only the `stale`
    states, `(S,)`, are written.
    """
    now, kind = np.empty(later.shape), int(deviation)
    threads.over_blocks(
        blocks, lambda first, stop: _fill_values(model, step, policy, kind, later, first_agent, stale, first, stop, now)
    )
    return now


@typed_once
def _fill_values(
    model: Model,
    step: int,
    policy: FloatArray,
    kind: int,
    later: FloatArray,
    first_agent: int,
    stale: BoolArray,
    first: int,
    stop: int,
    now: FloatArray,
) -> None:
    scratch, size, agents = new_scratch(model), model.num_joint_actions, later.shape[1]
    q, totals, wanted = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    for induction in range(len(later) * agents):
        deviating, own = divmod(induction, agents)
        agent, values = first_agent + own, later[deviating, own]
        lowest = look_ahead(model, step, agent, values, scratch)
        for state in range(first, stop):
            if len(stale) and not stale[state]:
                continue
            play = policy[state]
            mark_reachable(play, model.num_actions, agent, kind, deviating > 0, wanted)
            back_up_state(model, step, state, agent, values, lowest, wanted, scratch, q)
            if deviating:
                now[deviating, own, state] = deviation_value(q, play, model.num_actions, agent, kind, totals)
            else:
                now[deviating, own, state] = expectation(q, play)

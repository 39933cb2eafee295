"""Tests whether real play follows a table, also given what came before it in the episode.

A *group* is a set of moves that is chosen by what was known before each move. If the table is right, then for any
group, action and tilt t, the product over the group of exp(t * played) / (1 + p * (exp(t) - 1)) is a martingale of
mean 1, where p is the table's probability of that action. So it passes K with probability at most 1 / K, and a union
bound over all that are tried gives the chance of a false alarm.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from drmg.game.policy import Policy, matched_policy
from drmg.game.real_play import Actor, Move, episodes, game_played_in, reseeded_afterwards
from drmg.support import checks
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.progress import progress_bar

FALSE_ALARM = 1e-9
_TILTS = np.array([sign * size for size in (0.05, 0.15, 0.4, 1.0, 2.5, 6.0) for sign in (1, -1)])
#: How many steps back an earlier move is looked at by itself. The first move and the whole history always are.
_LAGS = 12
#: No fewer than the ways of grouping that `_groupings` yields.
_GROUPINGS = 12 + 5 * (_LAGS + 1)


def check_play(
    env: Any,
    policy: Policy,
    act: Callable[..., Any],
    *,
    reset: Callable[[], object] | None = None,
    masks: bool = False,
    steps: int = 20_000,
    seed: int = 0,
) -> int:
    """Play `act`, and raise a ValueError that names the step and state if it does not play as `policy` says.

    A policy with memory has no table, so the table's values are not its own. This test compares the actions by step
    and state, and also given earlier states, actions and rewards. A right table is refused with probability below
    1e-9. A small difference may take more `steps` to show, and one in states that play never reaches cannot.

    Args:
        env: One of our envs, parallel or Gymnasium, under any wrappers; it is reset and played, and left with a
            new seed that is drawn from its earlier stream. Or an imported game, which shows `act` the observations of
            the env that it came from.
        policy: The table.
        act: Maps the observations of one step to the actions, both as the env has them. It may keep a hidden state,
            and may be random. In a turn-based import, the dicts hold the mover only.
        reset: Called before each episode, to clear the hidden state.
        masks: Whether `act` takes the boolean masks of legal actions as a second argument.
        steps: How many steps to play.
        seed: Seeds the episodes, but not `act`.

    Returns:
        The number of steps that were compared.
    """
    game, steps = game_played_in(env), checks.integer("steps", steps, 1, 10_000_000)
    joint = matched_policy(policy, game).joint
    if not callable(act) or not (reset is None or callable(reset)):
        raise ValueError(f"act and reset must be functions, not {act!r} and {reset!r}")

    def refusal(move: Move, evidence: str) -> ValueError:
        name = f" ({game.state_names[move.state]!r})" if game.state_names else ""
        return ValueError(
            f"act does not play as the table says: at step {move.step}, state {move.state}{name}, {evidence}. The"
            " table's values are not those of act. A policy with memory, such as a recurrent network, has no table"
        )

    moves: list[Move] = []
    played = _moves(episodes(env, Actor(act, checks.flag("masks", masks)), checks.integer("seed", seed)), reset)
    played = itertools.islice(played, steps)
    with reseeded_afterwards(env):
        for move in progress_bar("checking play", True, played, total=steps, delay=1, leave=False):
            if joint[move.step % len(joint), move.state, *move.actions] == 0:
                kind = "the table never plays" if move.rewards else "are illegal; masks=True tells act which are legal"
                raise refusal(move, f"it played the actions {list(move.actions)}, which {kind}")
            moves.append(move)
    if found := _strongest_difference(moves, joint):
        raise refusal(*found)
    return steps


def _moves(plays: Iterator[Iterator[Move]], reset: Callable[[], object] | None) -> Iterator[Move]:
    for episode in plays:
        if reset is not None:
            reset()
        yield from episode


class _Grouping(NamedTuple):
    told: str  # what the moves of a group share
    group: IntArray  # (N,), or (N, A_i) if it differs by action; -1 for a move that is in no group


def _strongest_difference(moves: Sequence[Move], joint: FloatArray) -> tuple[Move, str] | None:
    """A move from the first group that refutes the table, and the evidence."""
    step, state, actions = (np.array(column) for column in list(zip(*moves, strict=True))[:3])
    layer, counts = step % len(joint), joint.shape[2:]
    # Each grouping has at most N groups, which can be numbered as they first turn up.
    limit = math.log(_GROUPINGS * max(len(moves), 2) * sum(counts) * len(_TILTS) / FALSE_ALARM)
    place = _combined(layer, state)
    for agent, count in enumerate(counts):
        # Taking each agent's action given those of the agents before it covers their correlation too.
        stated = joint.sum(axis=tuple(range(3 + agent, joint.ndim)))[layer, state, *actions.T[:agent]]
        stated /= stated.sum(axis=1, keepdims=True)
        played = actions[:, agent, None] == np.arange(count)
        gains = _TILTS[:, None, None] * played - np.log1p(stated * np.expm1(_TILTS)[:, None, None])
        for told, group in _groupings(moves, step, state, place, actions, agent, played - stated):
            number = (group.reshape(len(moves), -1) + 1) * count + np.arange(count)
            evidence = np.max([np.bincount(number.ravel(), each.ravel())[count:] for each in gains], axis=0)
            if evidence.max(initial=0) > limit:
                action, best = int(evidence.argmax() % count), evidence.argmax() + count
                members = np.flatnonzero(number[:, action] == best)
                excess = np.bincount(place[members], (played - stated)[members, action])
                worst = members[np.argmax(np.abs(excess)[place[members]])]
                return moves[worst], (
                    f"{told}, agent {agent} played action {action} in {played[members, action].sum():,} of"
                    f" {len(members):,} moves, where the table expects {stated[members, action].sum():,.1f}"
                )
    return None


def _groupings(
    moves: Sequence[Move],
    step: IntArray,
    state: IntArray,
    place: IntArray,
    actions: IntArray,
    agent: int,
    excess: FloatArray,
) -> Iterator[_Grouping]:
    """The plainest first. Groups that pool steps and states show a difference that is spread thinly over them."""
    now, others = np.arange(len(step)), _combined(0 * step, *actions.T[:agent])
    joint_action, own, pooled = _combined(*actions.T), actions[:, agent], "and in other states"
    yield _Grouping("over all episodes", place)
    yield _Grouping("given the actions of the others", _combined(place, others))
    yield _Grouping(f"{pooled}, given the actions of the others", others)
    yield _Grouping("and at other steps", state)
    half = len(step) // 2
    early = np.zeros((place.max() + 1, excess.shape[1]))
    np.add.at(early, place[:half], excess[:half])
    leaning = np.where((now[:, None] < half) | (early[place] == 0), -1, early[place] > 0)
    yield _Grouping(f"{pooled} where earlier episodes leaned the same way", leaning)
    rewards = _numbered([move.rewards for move in moves])
    pasts = [(f"{lag} step(s) before", now - lag, step >= lag) for lag in range(1, min(_LAGS, step.max()) + 1)]
    for when, then, exists in [*pasts, ("at step 0", now - step, step > 0)]:
        for told, group in (
            (f"given the state {when}", _combined(place, state[then])),
            (f"given the actions {when}", _combined(place, joint_action[then])),
            (f"given the rewards {when}", _combined(place, rewards[then])),
            (f"{pooled}, given its own action {when}", own[then]),
            (f"{pooled}, given the actions {when}", joint_action[then]),
        ):
            yield _Grouping(told, np.where(exists, group, -1))
    for told, events in (
        ("states", state),
        ("actions", joint_action),
        ("moves", _combined(state, joint_action, rewards)),
    ):
        yield _Grouping(f"given all earlier {told}", _combined(place, _histories(step, events)))


def _combined(*columns: IntArray) -> IntArray:
    """Numbers from 0 that are equal where all the columns are."""
    number = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        number = np.unique(number * (column.max() + 1) + column, return_inverse=True)[1]
    return number


def _numbered(values: Sequence[Any]) -> IntArray:
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _histories(step: IntArray, events: IntArray) -> IntArray:
    """Numbers that are equal for moves whose episodes have had the same events before them."""
    numbers: dict[tuple[int, int], int] = {}
    history = [0]
    for at, event in zip(step[1:].tolist(), events.tolist(), strict=False):
        history.append(numbers.setdefault((history[-1], event), len(numbers) + 1) if at else 0)
    return np.array(history)

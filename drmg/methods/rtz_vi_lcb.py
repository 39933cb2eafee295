"""RTZ-VI-LCB (Li et al., 2025): offline value iteration with a Bernstein penalty, for two zero-sum agents under TV.

The paper's Q+ is the first agent's optimistic robust Q, and its Q- is minus the second's. So both are one recursion.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from drmg.bellman.backup import ILLEGAL, robust_q
from drmg.bellman.induction import backward
from drmg.bellman.model import model_of
from drmg.bellman.stage import equilibria
from drmg.bellman.values import state_values
from drmg.equilibria.concepts import Equilibrium
from drmg.estimation.assumptions import check_sets, check_zero_sum, concept_for, value_range
from drmg.estimation.certificates import count_lines
from drmg.estimation.estimate import Estimate, check_learnable
from drmg.estimation.logs import LogSource, read_log
from drmg.estimation.wholeness import Log
from drmg.game import Game, GameSpec, Policy
from drmg.game.spec import check_spec
from drmg.methods.answer import Answer
from drmg.planning import evaluate
from drmg.support import checks
from drmg.support.arrays import FloatArray, IntArray
from drmg.support.jit import announce_compiling
from drmg.support.seeding import Stream, generator
from drmg.uncertainty import TV


def rtz_vi_lcb(
    spec: GameSpec,
    log: LogSource,
    equilibrium: str = "nash",
    seed: int | None = None,
    *,
    c_b: float = 0.002,
    delta: float = 0.05,
    subsample: bool = False,
) -> Answer:
    """Give each agent the minimax strategy against an opponent who is optimistic about all that the log leaves open.

    Args:
        spec: Two agents with `TV` sets, and a finite `reward_range`.
        log: Whole episodes, as for `certify`. Its rewards must be zero-sum.
        equilibrium: "nash", "ce" or "cce". The policy is the same product for all.
        seed: Seeds the subsampling.
        c_b: Scales the penalty. The theorem needs a large enough one, and gives no number.
        delta: The failure probability in the penalty.
        subsample: Whether to thin the log as the paper does, which its proof needs. That drops over half of the
            transitions, and all of those from a step and state with less than about `200 * log(H * S / delta)` visits.
    """
    delta, c_b = check_learnable(check_spec(spec), delta), checks.number("c_b", c_b, 0)
    if spec.num_agents != 2:
        raise ValueError(f"rtz-vi-lcb is for two agents, not {spec.num_agents}")
    concept_for("rtz-vi-lcb", spec, equilibrium, ("nash", "ce", "cce"))
    check_sets("rtz-vi-lcb", spec, (TV,))
    lines, ended, place = read_log(spec, log, episodic=True)
    check_zero_sum("rtz-vi-lcb", spec, lines.rewards)
    random = generator(seed, Stream.LEARNER)
    kept = _subsample(spec, lines, delta, random) if checks.flag("subsample", subsample) else np.arange(len(ended))
    scale = c_b * math.log(max(1, int((lines.step == 0).sum())) * spec.horizon / delta)
    with announce_compiling():
        estimate, ranges = Estimate(count_lines(spec, lines, ended, place, kept), delta).update(), value_range(spec)
        width = spec.horizon * ranges.unit[:, None, None]

        def optimistic_q(step: int, later: FloatArray) -> FloatArray:
            visits, cap = estimate.visits(step), ranges.cap[:, step, :, None]
            share = scale / np.maximum(visits, 1)
            penalty = np.maximum(np.sqrt(share * estimate.variance(step, later)), 2 * share * width)
            return np.where(visits > 0, np.minimum(estimate.robust_q(step, later) + penalty, cap), cap)

        first, second = _maximin(spec, optimistic_q)[1]
    policy = Policy.product([second.marginal(0), first.marginal(1)]).named_after(spec)
    return Answer(policy, own_gap=partial(maximin_gap, policy=policy))


def maximin_gap(game: Game, policy: Policy) -> float:
    """The paper's gap, Eq. (11): the most by which an agent's best robust reply beats its robust maximin value."""
    replies = evaluate(game, policy, "nash", progress=False).deviation_values
    values = _maximin(game, partial(robust_q, model_of(game)))[0]
    return max(0.0, float(((replies - values)[:, 0] @ game.initial).max()))


def _maximin(game: Game | GameSpec, q_of: Callable[[int, FloatArray], FloatArray]) -> tuple[FloatArray, list[Policy]]:
    """For each agent, solve the zero-sum game in which the other lowers its Q. Values `(2, H + 1, S)`, and policies."""
    joint, num_actions = (
        np.empty((2, game.horizon, game.num_states, game.num_joint_actions)),
        np.array(game.num_actions),
    )

    def one_step(step: int, later: FloatArray) -> FloatArray:
        q, legal = q_of(step, later), game.legal.joint[step % len(game.legal.joint)]
        for agent, signs in enumerate(([1, -1], [-1, 1])):
            payoffs = np.where(legal, np.multiply.outer(signs, q[agent]), ILLEGAL)
            joint[agent, step] = equilibria(payoffs, num_actions, int(Equilibrium.NASH), game.legal.at(step))
        return np.vstack([state_values(joint[agent, step], q[agent : agent + 1]) for agent in range(2)])

    return backward(one_step, game.horizon, (2, game.num_states)), [Policy.made_for(game, each) for each in joint]


def _subsample(spec: GameSpec, log: Log, delta: float, random: np.random.Generator) -> IntArray:
    """The lines to keep of the first half of the episodes: as many at each step and state as the second half allows."""
    order, episode = np.argsort(log.copy, kind="stable"), np.empty_like(log.step)
    episode[order] = np.cumsum(log.step[order] == 0)
    main, sizes = 2 * episode <= episode.max(initial=0), (spec.horizon, spec.num_states)
    place = np.ravel_multi_index((log.step, log.state), sizes)
    auxiliary = np.bincount(place[~main], minlength=math.prod(sizes))
    allowed = auxiliary - 10 * np.sqrt(auxiliary * math.log(math.prod(sizes) / delta))
    lines = random.permutation(np.flatnonzero(main))
    lines = lines[np.argsort(place[lines], kind="stable")]
    rank = 1 + np.arange(len(lines)) - np.searchsorted(place[lines], place[lines])
    return np.sort(lines[rank <= allowed[place[lines]]])

"""One planning pass against the paper's Eqs. (5)-(13), written out plainly with the corrections in the manual."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import drmg
from drmg.learners import PaperBonus
from tests.samples import dense_arrays, play

H, S, A, K, DELTA, SIGMA = 3, 3, (2, 2), 400, 0.05, 0.2
IOTA = np.log(S**2 * np.prod(A) * H**2 * K**1.5 / DELTA)


def tv_support(p, v):
    """Eq. (14), with sigma for sigma / 2. The supremum is at one of the values."""
    return max(eta - p @ np.maximum(eta - v, 0) - SIGMA * max(eta - v.min(), 0) for eta in v)


def kl_support(p, v):
    """Eq. (15). As eta goes to 0 it tends to the lowest value on the support."""
    p, v = p[p > 0], v[p > 0]
    loss = lambda eta: eta * logsumexp(-v / eta, b=p) + eta * SIGMA  # noqa: E731
    return max(v.min(), -minimize_scalar(loss, bounds=(1e-12, H / SIGMA), options={"xatol": 1e-12}).fun)


def tv_bonus(p, visits, upper, lower, scale):
    """Eq. (12), with its second term divided by the visits."""
    middle = (upper + lower) / 2
    variance = p @ (middle - p @ middle) ** 2
    return (
        scale * (np.sqrt(IOTA * variance / visits) + H**2 * S * IOTA / visits) + 2 * p @ (upper - lower) / H + K**-0.5
    )


def kl_bonus(p, visits, upper, lower, scale):
    """Eq. (13)."""
    return scale * 2 * H / SIGMA * np.sqrt(IOTA / (visits * p[p > 0].min())) + K**-0.5


@pytest.mark.parametrize(("kind", "scale"), [("tv", 1e-3), ("tv", 1), ("kl", 2e-3), ("kl", 1)])
def test_a_plan_equals_the_papers_equations(kind, scale):
    support, bonus = {"tv": (tv_support, tv_bonus), "kl": (kl_support, kl_bonus)}[kind]
    transitions, rewards = dense_arrays(np.random.default_rng(0), H, S, A)
    env = drmg.GameEnv(drmg.Game(transitions, rewards, f"{kind}:{SIGMA}"))
    spec = drmg.GameSpec.from_env(env, reward_range=(0, 1))
    learner = drmg.Ronavi(spec, bounds=PaperBonus(K, scale), replan_growth=0, seed=0)
    env.reset(seed=0)
    log = play(env, learner, K)
    counts = np.zeros((H, S, *A, S))
    # Nothing follows the last step, so the learner does not tell its next states apart.
    np.add.at(counts, (log["step"], log["state"], *log["actions"].T, log["next_state"] * (log["step"] < H - 1)), 1)

    upper_q, lower_q = np.full((2, H, S, *A), float(H)), np.zeros((2, H, S, *A))
    upper, lower = np.zeros((2, 2, H + 1, S))
    for h in reversed(range(H)):
        for i, s, a, b in np.ndindex(2, S, *A):
            if visits := counts[h, s, a, b].sum():
                p = counts[h, s, a, b] / visits  # (5)
                beta = bonus(p, visits, upper[i, h + 1], lower[i, h + 1], scale)
                upper_q[i, h, s, a, b] = min(rewards[i, h, s, a, b] + support(p, upper[i, h + 1]) + beta, H)  # (7)
                lower_q[i, h, s, a, b] = max(rewards[i, h, s, a, b] + support(p, lower[i, h + 1]) - beta, 0)  # (8)
        policy = learner.policy.joint[h]
        for s in range(S):  # (9): ties leave the policy open, but not its sum
            best = drmg.solve_matrix_game(upper_q[:, h, s])
            assert (policy[s] * upper_q[:, h, s]).sum() == pytest.approx((best * upper_q[:, h, s]).sum(), abs=1e-6)
        upper[:, h], lower[:, h] = ((policy * q[:, h]).sum(axis=(2, 3)) for q in (upper_q, lower_q))  # (10), (11)

    np.testing.assert_allclose(learner.q_bounds(), (lower_q, upper_q), atol=1e-8)
    np.testing.assert_allclose(learner.value_bounds(), (lower, upper), atol=1e-8)
    assert scale == 1 or ((lower_q[:, 0] > 0).any() and (upper_q[:, 0] < H).any())
    assert np.isnan(learner.certificate(0))


def test_other_sets_are_refused():
    spec = drmg.GameSpec.from_env(drmg.make("drmg/FailState-v0", uncertainty="chi2:0.1"))
    with pytest.raises(ValueError, match="bonuses for TV and KL"):
        drmg.Ronavi(spec, bounds=PaperBonus(10))

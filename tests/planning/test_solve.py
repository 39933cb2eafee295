import numpy as np
import pytest

import drmg
from tests.samples import SETS, dense_arrays

SIZES = [(3, 3, (4,)), (4, 4, (3, 3)), (3, 3, (2, 1, 3)), (2, 3, (2, 2, 2, 2)), (1, 5, (5, 2)), (4, 1, (3, 3, 2))]


@pytest.mark.parametrize("equilibrium", ["nash", "ce", "cce", "team"])
@pytest.mark.parametrize(("horizon", "states", "actions"), SIZES)
def test_a_solution_has_no_gap(equilibrium, horizon, states, actions):
    for seed in range(5):
        random = np.random.default_rng(seed)
        transitions, rewards = dense_arrays(random, horizon, states, actions)
        if equilibrium == "team":
            game = drmg.Game(transitions, rewards[[0] * len(actions)], SETS[seed])
        else:
            game = drmg.Game(transitions, rewards, list(random.choice(SETS, len(actions))))
        solution = drmg.solve(game, equilibrium)
        result = drmg.evaluate(game, solution.policy, equilibrium)
        assert (result.deviation_values - result.values).max() <= 1e-7
        np.testing.assert_allclose(solution.values, result.values, atol=1e-12)


def test_the_generative_method_finds_the_secret_that_play_never_meets():
    game = drmg.make("drmg/InitialShock-v0", secret=(1, 2)).game
    policy = drmg.solve_from_samples(game, 1, "team", seed=0).policy
    assert policy.joint[1, 1, 1, 2] == 1
    assert drmg.evaluate(game, policy, "team").gap == 0


def test_the_generative_estimate_converges():
    game = drmg.make("drmg/FailState-v0", agents=1).game
    errors = [
        np.abs(drmg.solve_from_samples(game, n, seed=0).values - drmg.solve(game).values).max() for n in (100, 10**8)
    ]
    assert 0 < errors[1] < 1e-3 < errors[0]

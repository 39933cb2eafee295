import numpy as np
import pytest

import drmg


def test_a_product_multiplies_and_its_marginals_are_the_factors():
    random = np.random.default_rng(0)
    own = [random.dirichlet(np.ones(count), (2, 3)) for count in (2, 1, 4)]
    policy = drmg.Policy.product(own)
    np.testing.assert_allclose(policy.joint, np.einsum("hsa,hsb,hsc->hsabc", *own))
    for agent, factor in enumerate(own):
        np.testing.assert_allclose(policy.marginal(agent), factor)


def test_a_policy_owns_its_array():
    joint = np.full((1, 1, 2), 0.5)
    policy = drmg.Policy(joint)
    joint[:] = 0
    assert policy.joint.sum() == 1
    assert not policy.joint.flags.writeable


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: drmg.Policy(np.ones((2, 2))), r"shape \(H, S, \*A\)"),
        (lambda: drmg.Policy([[[0.5, 0.5], [0.5, 0.4]]]), "step 0, state 1 sums to 0.9"),
        (lambda: drmg.Policy([[[np.nan, 1]]]), "holds nan"),
        (lambda: drmg.Policy([[[-1, 2]]]), "holds -1"),
        (lambda: drmg.Policy.product([np.ones((1, 1, 1)), np.ones((2, 1, 1))]), "the same H and S"),
        (lambda: drmg.Policy.product([np.ones((1, 1, 1)), np.ones((1, 1, 2))]), "agent 1 at step 0, state 0 sums to 2"),
        (lambda: drmg.Policy.product([np.full((1, 1, 100), 0.01)] * 10), "the limit is"),
    ],
)
def test_bad_policies_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_saved_policy_is_refused_by_a_game_that_reorders_its_names(tmp_path):
    game = drmg.make("drmg/InitialShock-v0").game
    drmg.solve(game).policy.save(tmp_path / "policy.npz")
    policy = drmg.load(tmp_path / "policy.npz")
    assert drmg.evaluate(game.with_names(states=["up", "down"]), policy).gap == 0
    with pytest.raises(ValueError, match="0 is 'good' there and 'bad' here"):
        drmg.evaluate(game.with_names(states=["bad", "good"]), policy)


@pytest.mark.parametrize(
    "use",
    [drmg.solve, drmg.Policy.uniform, lambda env: drmg.evaluate(env, None), lambda env: drmg.worst_kernel(env, None)],
)
def test_an_env_is_not_taken_for_its_game(use):
    with pytest.raises(ValueError, match=r"such as env\.unwrapped\.game"):
        use(drmg.make("drmg/InitialShock-v0"))

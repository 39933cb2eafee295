import itertools

import numpy as np
import pytest

import drmg
from tests.samples import SETS, any_policy, play


def trained(env, episodes, **facts):
    learner = drmg.Ronavi(drmg.GameSpec.from_env(env, **facts), seed=0)
    return learner, drmg.train(learner, env, episodes, seed=0, progress=False)


def test_the_recommendation_is_far_better_than_exploring_play_and_changes_none_of_it():
    env = drmg.make("drmg/Soccer-v0", rows=2, columns=3)
    learner, run = trained(env, 5000)
    assert run.policy.joint is learner.recommendation.joint
    assert run.gap < 0.05 < 0.3 < run.gaps[-100:].mean()
    unbroken = drmg.Ronavi(env.game_spec, seed=0)
    rest = drmg.train(learner, env, 200, progress=False)
    whole = drmg.train(unbroken, env, 5200, seed=0, progress=False)
    np.testing.assert_array_equal(rest.returns, whole.returns[5000:])


def test_a_certificate_no_better_than_the_ranges_is_called_vacuous():
    env = drmg.make("drmg/Soccer-v0", rows=2, columns=3)
    assert env.game_spec.return_range == ((-1, 1),) * 2
    _, run = trained(env, 20)
    assert run.certificate == pytest.approx(2)
    assert run.certificates.max() == pytest.approx(2)
    assert "has the ball' and" in run.vacuous
    assert "vacuous" in run.summary()
    _, run = trained(env, 20, return_range=(-np.inf, np.inf))
    assert run.certificate <= 20 + 1e-6
    assert drmg.Ronavi(drmg.GameSpec.from_env(env, reward_range=(-1, 1))).vacuous.endswith("return_range")
    assert trained(drmg.make("drmg/FailState-v0"), 500)[1].vacuous == ""


@pytest.mark.parametrize("discount", [1, 0.5])
def test_the_derived_range_of_returns_is_that_of_all_paths(discount):
    game = drmg.make("drmg/RandomGame-v0", actions=2, states=3, outcomes=2, horizon=3, payoffs="zero-sum").game
    table = game.outcomes()
    returns = [
        discount ** np.arange(length) @ table.rewards[list(path)]
        for length in (1, 2, 3)
        for path in itertools.product(range(len(table.state)), repeat=length)
        if all(table.next_state[one] == table.state[other] for one, other in itertools.pairwise(path))
    ]
    expected = np.transpose([np.min(returns, axis=0), np.max(returns, axis=0)])
    np.testing.assert_allclose(drmg.GameEnv(game.with_discount(discount)).game_spec.return_range, expected)


@pytest.mark.parametrize(("uncertainty", "value"), [("tv:1", -4), ("tv-nominal:1", -1)])
def test_the_lowest_return_does_not_bind_an_adversary_that_leaves_the_support(uncertainty, value):
    env = drmg.GameEnv(drmg.Game.stationary([[[0, 1]], [[0, 1]]], [[[-1], [0]]], 4, uncertainty))
    assert (env.game_spec.return_range, drmg.solve(env.game).start_values) == (((-1, 0),), value)
    assert drmg.Ronavi(env.game_spec).value_bounds()[0][0, 0, 0] == value


@pytest.mark.parametrize("uncertainty", SETS)
def test_a_policy_with_no_rival_has_a_certificate_far_below_the_width_of_its_values(uncertainty):
    # Action 1 pays 1 more than action 0, and both lead alike to states that differ in pay.
    game = drmg.Game.stationary(np.full((2, 2, 2), [0.4, 0.6]), [[[0, 1], [1, 2]]], 3, uncertainty)
    env = drmg.GameEnv(game)
    env.reset(seed=0)
    log = play(env, drmg.learners.Uniform(env.game_spec, seed=0), 2000)
    certificate = drmg.certify(env.game_spec, log, drmg.solve(game).policy)
    assert certificate.gap < np.ptp(certificate.value_bounds) / 10
    other = any_policy(np.random.default_rng(0), game)
    assert drmg.certify(env.game_spec, log, other).gap >= drmg.evaluate(game, other).gap


@pytest.mark.parametrize("stationary", [True, False])
def test_counts_give_their_estimated_game(stationary):
    env = drmg.make("drmg/RandomGame-v0", actions=2, states=2, outcomes=2, horizon=3, stationary=stationary)
    learner = drmg.Ronavi(env.game_spec)
    env.reset(seed=0)
    log = play(env, drmg.learners.Uniform(env.game_spec, seed=0), 500)
    for step, state, actions, reached, rewards, over in zip(*log.values(), strict=True):
        learner.counts.add(step, state, actions @ [2, 1], -1 if over else reached, tuple(rewards))
    estimate = learner.counts.game()
    first = (log["step"] < (2 if stationary else 1)) & (log["state"] == 0) & (log["actions"] == 0).all(axis=1)
    np.testing.assert_allclose(estimate.rows.probability[:2], np.bincount(log["next_state"][first]) / first.sum())
    assert (estimate.is_stationary, estimate.ends_early, estimate.uncertainty) == (
        stationary,
        False,
        env.game.uncertainty,
    )
    assert drmg.evaluate(env.game, drmg.solve(estimate).policy).gap < 0.02


class Greedy:
    def upper_q(self, estimate, step, later):
        return np.where(estimate.visits(step) > 0, estimate.robust_q(step, later.upper), 9.0)

    def lower_q(self, estimate, step, later, policy):
        return 0.0


def test_your_own_bounds_plan_but_certify_nothing(tmp_path):
    game = drmg.make("drmg/RandomGame-v0", agents=1, states=2, outcomes=1, horizon=2, stationary=False).game
    learner = drmg.Ronavi((env := drmg.GameEnv(game)).game_spec, bounds=Greedy(), seed=0)
    run = drmg.train(learner, env, 50, seed=0, progress=False)
    assert learner.value_bounds()[1][0, 0, 0] == pytest.approx(drmg.solve(game).start_values[0])
    assert (run.gaps[-1], run.withheld) == (0, "Greedy is not proved to bound anything")
    learner.save(tmp_path / "learner.npz")
    with pytest.raises(ValueError, match=r"Greedy, are code.*bounds="):
        drmg.load(tmp_path / "learner.npz")
    loaded = drmg.Ronavi.load(tmp_path / "learner.npz", bounds=Greedy())
    np.testing.assert_array_equal(loaded.value_bounds(), learner.value_bounds())


@pytest.mark.parametrize(("answer", "message"), [(np.inf, "is inf"), (np.zeros(7), r"has shape \(7,\), not")])
def test_a_bad_answer_of_your_own_bounds_is_named(answer, message):
    bounds = Greedy()
    bounds.upper_q = lambda *_: answer
    with pytest.raises(ValueError, match=f"Greedy.upper_q at step 4 {message}"):
        drmg.Ronavi(drmg.make("drmg/FailState-v0").game_spec, bounds=bounds)


@pytest.mark.parametrize("name", ["ronavi", "posterior", "nash-vi"])
@pytest.mark.parametrize("secret", [(0, 0), (0, 2)])
def test_in_a_state_never_visited_the_recommendation_does_not_guess(name, secret):
    env = drmg.make("drmg/InitialShock-v0", secret=secret)
    run = drmg.train(drmg.learners.make_learner(name, env.game_spec, seed=0, episodes=50), env, 50, progress=False)
    # Uniform play in the trap, by the closed form of the game's page. One wrong guess would have a gap of 0.2 * 9.
    assert run.gap == pytest.approx(0.2 * sum((8 / 9) ** k - (2 / 3) ** k for k in range(1, 10)))

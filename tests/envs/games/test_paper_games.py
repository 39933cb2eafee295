"""The closed forms of the paper's hard games, and the rules of the fail-state games."""

import numpy as np
import pytest

import drmg


def always(game, actions):
    joint = np.zeros((game.horizon, game.num_states, *game.num_actions))
    joint[:, :, *actions] = 1
    return drmg.Policy(joint)


@pytest.mark.parametrize(("agents", "actions", "horizon", "radius"), [(2, 3, 10, 0.2), (3, 2, 6, 0.5), (1, 4, 3, 0.1)])
def test_uniform_play_in_initial_shock(agents, actions, horizon, radius):
    def steps_trapped(escape):
        return sum((1 - escape) ** step for step in range(1, horizon))

    game = drmg.make("drmg/InitialShock-v0", agents=agents, actions=actions, horizon=horizon, radius=radius).game
    expected = radius * (steps_trapped(actions**-agents) - steps_trapped(actions ** (1 - agents)))
    assert drmg.evaluate(game, drmg.Policy.uniform(game), "nash").gap == pytest.approx(expected, abs=1e-12)


def test_the_default_initial_shock():
    game = drmg.make("drmg/InitialShock-v0").game
    # 0.2 * (sum of (8/9)^k - sum of (2/3)^k) for k = 1 to 9
    assert drmg.evaluate(game, drmg.Policy.uniform(game), "nash").gap == pytest.approx(0.656101852166, abs=1e-11)


@pytest.mark.parametrize("actions", list(np.ndindex(3, 3)))
def test_nobody_escapes_the_shock_alone(actions):
    game, wrong = drmg.make("drmg/InitialShock-v0", secret=(0, 2)).game, (actions[0] != 0) + (actions[1] != 2)
    # With chance 0.2 the trap springs, and costs the nine steps that are left.
    assert drmg.evaluate(game, always(game, actions), "nash").gap == pytest.approx(0.2 * 9 * (wrong == 1))
    assert drmg.evaluate(game, always(game, actions), "team").gap == pytest.approx(0.2 * 9 * (wrong > 0))


@pytest.mark.parametrize("actions", list(np.ndindex(3, 3)))
def test_the_arms_of_the_corrupted_bandit(actions):
    # The smaller roots q of kl(q, 0.5) = 0.05 and of kl(q, 0.6) = 0.05.
    plain, best = 0.343218401635, 0.443054633525
    game, wrong = drmg.make("drmg/CorruptedBandit-v0", secret=(0, 2)).game, (actions[0] != 0) + (actions[1] != 2)
    result = drmg.evaluate(game, always(game, actions), "nash")
    assert result.start_values == pytest.approx([plain if wrong else best] * 2, abs=1e-11)
    assert result.gap == pytest.approx((best - plain) * (wrong == 1), abs=1e-11)
    assert drmg.evaluate(game, always(game, actions), "team").gap == pytest.approx(
        (best - plain) * (wrong > 0), abs=1e-11
    )


@pytest.mark.parametrize("step", range(5))
def test_in_a_fail_state_game_pay_follows_the_risk(step, table_of):
    for (state, _), row in table_of(drmg.make("drmg/FailState-v0").game, step).items():
        (rewards,) = {rewards for _, rewards, _ in row}
        chance = row.pop((5, rewards, False))
        if state == 5:
            assert (chance, rewards) == (1, (0, 0))
        else:
            assert round(10 * chance, 9) in range(1, 9)
            assert all(0 <= reward - 0.9 * chance / 0.8 < 0.1 for reward in rewards)
            assert [0.3 <= share / (1 - chance) <= 0.7 for share in row.values()] == [True, True]

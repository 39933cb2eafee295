import numpy as np
import pytest

import drmg

SWIM, NOTHING = (1, 1, 1), (0, 0, 0)


def test_worked_cases(table_of):
    table = table_of(drmg.make("drmg/RiverSwim-v0", agents=3, states=3).game)
    expected = {
        "mouth": {("mouth", NOTHING, False): 0.4, ("stretch 1", NOTHING, False): 0.6},
        "stretch 1": {
            ("mouth", NOTHING, False): 0.05,
            ("stretch 1", NOTHING, False): 0.35,
            ("source", NOTHING, False): 0.6,
        },
        "source": {("stretch 1", (1, 1, 1), False): 0.05, ("source", (1, 1, 1), False): 0.95},
    }
    for state, outcomes in expected.items():
        assert table[state, SWIM] == pytest.approx(outcomes)
    for actions in set(np.ndindex(2, 2, 2)) - {SWIM}:
        assert table["mouth", actions] == {("mouth", (0.01,) * 3, False): 1}
        assert table["stretch 1", actions] == {("mouth", NOTHING, False): 1}
        assert table["source", actions] == {("stretch 1", NOTHING, False): 1}


def learn(env, seed, epsilon, bonus, episodes=300):
    """Plan on the counts so far, with or without a bonus, and play with or without dithering. Returns the last plan."""
    random, horizon, states = np.random.default_rng(seed), env.game.horizon, env.game.num_states
    moves, earned = np.zeros((states, 4, states)), np.zeros((states, 4))
    env.reset(seed=seed)
    for _ in range(episodes):
        visits, value, plan = np.maximum(moves.sum(axis=2), 0.01), np.zeros(states), np.zeros((horizon, states), int)
        for step in reversed(range(horizon)):
            q = (earned + moves @ value) / visits + bonus / np.sqrt(visits) + 1e-9 * random.random((states, 4))
            plan[step], value = q.argmax(axis=1), q.max(axis=1)
        env.reset()
        while env.agents:
            state = env.current_state
            cell = random.integers(4) if random.random() < epsilon else plan[env.current_step, state]
            rewards = env.step(dict(zip(env.agents, divmod(cell, 2), strict=True)))[1]
            moves[state, cell, env.current_state] += 1
            earned[state, cell] += rewards["player_0"]
    return drmg.Policy(np.eye(4)[plan].reshape(horizon, states, 2, 2))


@pytest.mark.parametrize("seed", range(3))
def test_dithering_fails_where_optimism_succeeds(seed):
    env = drmg.make("drmg/RiverSwim-v0")
    best = drmg.solve(env.game, "team").start_values[0]
    assert drmg.evaluate(env.game, learn(env, seed, epsilon=0.1, bonus=0), "team").gap > 0.95 * best
    assert drmg.evaluate(env.game, learn(env, seed, epsilon=0, bonus=0.5), "team").gap < 0.05 * best


def test_drifting_is_an_equilibrium_that_only_the_team_gap_exposes():
    game = drmg.make("drmg/RiverSwim-v0").game
    drift = drmg.Policy.product([np.broadcast_to([1, 0], (20, 6, 2))] * 2)
    assert drmg.evaluate(game, drift, "nash").gap == 0
    assert drmg.evaluate(game, drift, "team").gap > 7

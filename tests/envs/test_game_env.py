import copy

import numpy as np
import pytest

import drmg
from tests.wrappers.samples import agrees, awkward_game, correlated_policy, returns

GAME = awkward_game(0, "tv:0", ending="flags")
ACTIONS = {"player_0": 1, "player_1": 2}


def states(env, episodes=30, seed=None):
    seen = []
    for episode in range(episodes):
        env.reset(seed=None if episode else seed)
        while env.agents:
            seen.append(env.step(ACTIONS)[4]["player_0"]["state"])
    return seen


@pytest.mark.parametrize(("stationary", "ending"), [(False, "flags"), (True, "terminal"), (True, "never")])
def test_returns_average_to_the_exact_values(stationary, ending):
    game = awkward_game(0, "tv:0", stationary=stationary, ending=ending)
    policy = correlated_policy(game)
    assert agrees(returns(drmg.GameEnv(game), policy, 4000), drmg.evaluate(game, policy).start_values)


def test_a_seed_fixes_the_stream_and_later_resets_continue_it():
    env = drmg.GameEnv(GAME)
    first, second = states(env, seed=0), states(env)
    assert first != second
    assert states(env, 60, seed=0) == first + second
    assert states(env, seed=1) != first


def test_copies_of_an_unseeded_env_play_different_episodes():
    env = drmg.GameEnv(GAME)
    assert states(copy.deepcopy(env)) != states(copy.deepcopy(env))


def test_an_assigned_generator_takes_effect_at_once():
    used, fresh = drmg.GameEnv(GAME), drmg.GameEnv(GAME)
    states(used, 1, seed=0)
    used.np_random, fresh.np_random = np.random.default_rng(5), np.random.default_rng(5)
    assert states(used) == states(fresh)


def test_spoiling_what_was_returned_spoils_nothing_else():
    spoiled, untouched = drmg.GameEnv(GAME), drmg.GameEnv(GAME)
    for _ in range(2):
        for call in (lambda env: env.reset(seed=0), lambda env: env.step(ACTIONS)):
            result, expected = call(spoiled), call(untouched)
            np.testing.assert_equal(result, expected)
            result[0]["player_0"][:] = 7
            result[-1]["player_0"].clear()
            np.testing.assert_equal([each["player_1"] for each in result], [each["player_1"] for each in expected])
            for each in result:
                each.clear()


@pytest.mark.parametrize("observation", ["one-hot", "index"])
def test_observations_show_the_step_and_state(observation):
    env = drmg.GameEnv(awkward_game(0, "tv:0"), observation)
    results = [env.reset(seed=0), *(env.step(ACTIONS) for _ in range(3))]
    for step, (observations, *_, infos) in enumerate(results):
        state = infos["player_1"]["state"]
        one_hot = np.append(np.eye(5)[state], np.eye(4)[step])
        np.testing.assert_equal(observations["player_1"], step * 5 + state if observation == "index" else one_hot)
    np.testing.assert_equal(env.state(), one_hot)
    assert [result[2]["player_0"] for result in results[1:]] == [False, False, True]


@pytest.mark.parametrize("kind", [np.int64, np.uint8, np.array])
def test_numpy_actions_are_accepted(kind):
    env, twin = drmg.GameEnv(GAME), drmg.GameEnv(GAME)
    env.reset(seed=0)
    twin.reset(seed=0)
    np.testing.assert_equal(env.step({agent: kind(action) for agent, action in ACTIONS.items()}), twin.step(ACTIONS))


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (ACTIONS | {"player_0": -1}, "action of player_0 must be an integer from 0 to 1, not -1"),
        (ACTIONS | {"player_1": 3}, "action of player_1 must be an integer from 0 to 2, not 3"),
        (ACTIONS | {"player_1": 1.0}, "not 1.0"),
        (ACTIONS | {"player_1": np.array([1, 1])}, "action of player_1"),
        (ACTIONS | {"player_2": 0}, "a dict with the keys"),
        ({"player_0": 0}, "a dict with the keys"),
        ([0, 0], "a dict with the keys"),
        (0, "a dict with the keys"),
    ],
)
def test_bad_actions_are_refused_and_cost_no_step(actions, message):
    env = drmg.GameEnv(GAME)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        env.step(actions)
    assert env.step(ACTIONS)[4]["player_0"]["step"] == 1

import gymnasium
import numpy as np
import pytest

import drmg
from drmg.envs import JointView, SeatView, VectorView
from tests.wrappers.samples import awkward_game, correlated_policy

GAME = awkward_game(0, "tv:0.1")
TABLES = {agent: correlated_policy(GAME).marginal(at) for at, agent in enumerate(GAME.agents)}


def look_up(agent, observations):
    if observations.ndim == 1:
        return TABLES[agent][observations // 5, observations % 5]
    return TABLES[agent][observations[:, 5:].argmax(axis=1), observations[:, :5].argmax(axis=1)]


@pytest.mark.parametrize("observation", ["one-hot", "index"])
@pytest.mark.parametrize("kind", [drmg.GameEnv, JointView])
def test_a_table_behind_a_function_comes_back(kind, observation):
    env = drmg.wrappers.ShiftedKernel(kind(GAME, observation=observation))
    for each in (env, VectorView(JointView(GAME, observation=observation), 2)):
        policy = drmg.Policy.from_callable(each, look_up)
        np.testing.assert_allclose(policy.joint, np.einsum("hsa,hsb->hsab", *TABLES.values()))


def test_a_seat_gives_a_policy_of_one_agent_that_the_whole_game_refuses():
    view = SeatView(GAME, "player_1", drmg.Policy.uniform(GAME))
    own = drmg.Policy.from_callable(view, lambda _, observations: look_up("player_1", observations))
    np.testing.assert_allclose(own.joint, TABLES["player_1"])
    with pytest.raises(ValueError, match="this game needs"):
        drmg.evaluate(GAME, own)


@pytest.mark.parametrize(
    ("env", "probabilities", "message"),
    [
        (drmg.GameEnv(GAME), lambda agent, seen: np.ones((len(seen), 4)) / 4, r"returned shape \(15, 4\)"),
        (drmg.GameEnv(GAME), lambda agent, seen: 2 * look_up(agent, seen), "agent 0 at step 0, state 0 sums to 2"),
        (gymnasium.make("FrozenLake-v1"), look_up, "not a drmg environment"),
        (gymnasium.wrappers.FlattenObservation(JointView(GAME, observation="index")), look_up, "changes the obs"),
    ],
)
def test_what_cannot_be_tabulated_is_refused(env, probabilities, message):
    with pytest.raises(ValueError, match=message):
        drmg.Policy.from_callable(env, probabilities)

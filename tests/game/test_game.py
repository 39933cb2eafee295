import copy
import pickle

import numpy as np
import pytest

import drmg
from tests.samples import SETS, any_policy, dense_arrays


@pytest.fixture
def arrays():
    return dense_arrays(np.random.default_rng(0))


def columns(**changes):
    coin = {"state": [0, 0, 1], "actions": [0, 0, 0], "probability": [0.5, 0.5, 1], "next_state": [0, 1, 1]}
    return coin | {"rewards": [1, 2, 0], "horizon": 2} | changes


@pytest.mark.parametrize("uncertainty", SETS)
def test_dense_stationary_and_sparse_forms_agree(arrays, uncertainty):
    random = np.random.default_rng(1)
    transitions, rewards = arrays[0][0], arrays[1][:, 0]
    dense = drmg.Game([transitions] * 4, np.stack([rewards] * 4, axis=1), uncertainty)
    stationary = drmg.Game.stationary(transitions, rewards, 4, uncertainty)
    # Every entry twice at half the probability, zeros included, and shuffled.
    *row, next_state = random.permutation(np.tile(np.indices(transitions.shape).reshape(4, -1), 2), axis=1)
    sparse = drmg.Game.from_outcomes(
        state=row[0],
        actions=np.stack(row[1:], axis=1),
        probability=transitions[*row, next_state] / 2,
        next_state=next_state,
        rewards=rewards[:, *row].T,
        horizon=4,
        uncertainty=uncertainty,
        padded=True,
    )
    assert sparse.checksum() == stationary.checksum() != dense.checksum()
    policy = any_policy(random, dense)
    expected = drmg.evaluate(dense, policy, "ce")
    np.testing.assert_array_equal(drmg.evaluate(sparse, policy, "ce").deviation_values, expected.deviation_values)


def test_one_next_state_may_appear_with_two_rewards():
    game = drmg.Game.from_outcomes(**columns(next_state=[1, 1, 1], rewards=[2, 1, 0]))
    assert game.outcomes().rewards.ravel().tolist() == [1, 2, 0]


def test_terminal_states_need_no_rows_and_are_worth_nothing():
    given = columns(state=[0, 0], actions=[0, 0], probability=[0.5, 0.5], next_state=[0, 1], rewards=[-1, -1])
    game = drmg.Game.from_outcomes(**given, terminal=[1], uncertainty=drmg.TV(0.25))
    # The last step costs 1. Before it, the adversary raises the chance of going on from 0.5 to 0.75.
    assert drmg.solve(game).values[0].tolist() == [[-1.75, 0], [-1, 0], [0, 0]]
    assert game.ends_early


def test_an_end_at_the_last_step_is_not_early():
    given = columns(state=[0, 0], step=[0, 1], actions=[0, 0], probability=[1, 1], next_state=[0, 0], rewards=[1, 1])
    assert not drmg.Game.from_outcomes(**given, ends=[False, True]).ends_early
    assert drmg.Game.from_outcomes(**given, ends=[True, False]).ends_early


@pytest.mark.parametrize("clone", [lambda game: game, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_game_cannot_be_changed(arrays, clone):
    game = clone(drmg.Game(*arrays))
    before = game.checksum()
    arrays[0][:], arrays[1][:] = 0, 0
    assert game.checksum() == before
    with pytest.raises(AttributeError, match="immutable"):
        game.horizon = 1
    with pytest.raises(ValueError, match="read-only"):
        game.rows.probability[0] = 1


def test_float32_rows_are_normalised(arrays):
    game = drmg.Game(arrays[0].astype(np.float32), arrays[1])
    np.testing.assert_allclose(np.add.reduceat(game.rows.probability, game.rows.start[:-1]), 1, atol=1e-13, rtol=0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.5, 0.4, 0], r"step 1, state 2, actions \[0, 1\] sum to 0.9, not 1"),
        ([0, 0, 0], "sum to 0, not 1"),
        ([np.nan, 1, 0], r"step 1, state 2, actions \[0, 1\], next state 0 hold nan"),
        ([1.5, -0.5, 0], "next state 1 hold -0.5"),
        ([np.inf, 0, 0], "sum to inf"),
    ],
)
def test_a_bad_row_is_named(arrays, row, message):
    arrays[0][1, 2, 0, 1] = row
    with pytest.raises(ValueError, match=message):
        drmg.Game(*arrays)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p, r: {"transitions": p[..., :2]}, r"must have shape \(H, S, \*A, S\)"),
        (lambda p, r: {"transitions": "p"}, "real numbers"),
        (lambda p, r: {"rewards": r[:1]}, r"\(2, 3, 3, 2, 3\).*not \(1, 3, 3, 2, 3\)"),
        (lambda p, r: {"rewards": r * np.nan}, r"rewards\[0, 0, 0, 0, 0\] is nan"),
        (lambda p, r: {"rewards": r * 1e200}, "within 1e\\+100"),
        (lambda p, r: {"initial": 3}, "initial is 3"),
        (lambda p, r: {"initial": [0.5, 0.6, 0]}, "initial sums to 1.1"),
        (lambda p, r: {"terminal": [0]}, "state 0, which is terminal"),
        (lambda p, r: {"terminal": [False, True, False]}, "not True and False"),
        (lambda p, r: {"uncertainty": [drmg.TV(0.1)] * 3}, "3"),
        (lambda p, r: {"uncertainty": drmg.TV(np.zeros((2, 2)))}, "does not broadcast"),
    ],
)
def test_bad_dense_arguments_are_named(arrays, change, message):
    with pytest.raises(ValueError, match=message):
        drmg.Game(**({"transitions": arrays[0], "rewards": arrays[1]} | change(*arrays)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": [0, 0, -1]}, r"state\[2\] is -1"),
        ({"state": [0, 0, 0.5]}, r"state\[2\] is 0.5"),
        ({"next_state": [0, 1, 2]}, r"no outcome at state 2, actions \[0\]"),
        ({"next_state": [0, 1]}, r"next_state must have shape \(3,\)"),
        ({"actions": [0, 0, 1], "num_actions": [1]}, r"actions\[:, 0\]\[2\] is 1"),
        ({"rewards": [1, np.nan, 0]}, "agent 0 at state 0, actions .0. is nan"),
        ({"step": [0, 0, 2]}, r"step\[2\] is 2"),
        ({"horizon": 0}, "horizon must be"),
        ({"state": [0, 0, 10**12]}, "the limit is"),
        ({"actions": np.zeros((3, 40), int), "rewards": np.zeros((3, 40))}, "agents must be .* not 40"),
    ],
)
def test_bad_columns_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        drmg.Game.from_outcomes(**columns(**change))


@pytest.mark.parametrize("leaving", ["tv:0.1", "contamination:0.1"])
def test_sets_that_leave_the_support_refuse_dense_rewards_by_next_state(arrays, leaving, tmp_path):
    transitions, rewards = arrays
    varying = rewards[..., None] + np.arange(3)
    with pytest.raises(ValueError, match='support="nominal"'):
        drmg.Game(transitions, varying, leaving)
    drmg.Game(transitions, varying, "kl:0.1").save(tmp_path / "game.npz")
    with pytest.raises(ValueError, match="vary with the next state"):
        drmg.load(tmp_path / "game.npz").with_uncertainty(leaving)
    constant = drmg.Game(transitions, rewards[..., None] + np.zeros(3), leaving)
    assert constant.checksum() == drmg.Game(*arrays).checksum()


def test_only_a_stationary_game_takes_another_horizon(arrays):
    short, long = (drmg.Game.stationary(arrays[0][0], arrays[1][:, 0], horizon, terminal=[2]) for horizon in (1, 6))
    assert (short.with_horizon(6).checksum(), short.with_horizon(6).ends_early) == (long.checksum(), True)
    assert not long.with_horizon(1).ends_early
    with pytest.raises(ValueError, match="cannot be 6"):
        drmg.Game(*arrays).with_horizon(6)


def test_terminal_states_may_come_from_an_iterator():
    transitions, rewards, legal = np.array([[[0, 1]], [[0, 1]]]), np.ones((1, 2, 1)), [np.ones((2, 1), bool)]
    columns = {"state": [0, 1], "actions": [0, 0], "probability": [1, 1], "next_state": [1, 1], "rewards": [1, 1]}
    for game in (
        drmg.Game.from_outcomes(**columns, horizon=3, terminal=iter([1])),
        drmg.Game.stationary(transitions, rewards, 3, terminal=iter([1]), legal=legal),
        drmg.Game([transitions] * 3, np.ones((1, 3, 2, 1)), terminal=iter([1])),
    ):
        assert drmg.solve(game).start_values[0] == 1  # and not 3, as if play went on

"""With a table per step, the adversary moves play only to states that can occur at the next step."""

import dataclasses

import numpy as np
import pytest

import drmg
from drmg.planning import random_kernel
from drmg.planning.adversary import Adversary
from drmg.planning.facts import untrue_fact


def rules(state, actions):
    if state == "start":
        yield 1.0, "high" if actions == ("work",) else "low", (0,)
    else:
        yield 1.0, "end", ({"high": 4, "low": 2}[state] * (actions == ("work",)),)


@pytest.fixture(params=[None, False])
def game(request):
    return drmg.from_rules(rules, "start", [["work", "rest"]], 2, "tv:0.25", stationary=request.param)


@pytest.fixture
def policy():
    """Works wherever play can be, and rests in `start` at step 1, where it cannot."""
    joint = np.tile([1.0, 0.0], (2, 4, 1))
    joint[1, 0] = 0, 1
    return drmg.Policy(joint)


#: The adversary moves 0.25 from `high`, worth 4, to `low`, worth 2. Moved to the copy, worth 0, it would leave 3.
VALUE = 0.75 * 4 + 0.25 * 2


def test_play_in_a_state_that_cannot_occur_changes_no_value(game, policy):
    assert game.possible_states == ((0,), (1, 2))
    result = drmg.evaluate(game, policy)
    assert (result.start_values[0], result.gap) == pytest.approx((VALUE, 0))
    assert drmg.planning.robust_q(game, result.values)[0, 0, 0, 0] == pytest.approx(VALUE)
    assert drmg.evaluate(game.with_possible_states(None), policy).start_values[0] == pytest.approx(3)


def test_no_kernel_leads_to_a_state_that_cannot_occur(game, policy):
    assert drmg.evaluate(drmg.worst_kernel(game, policy), policy).start_values[0] == pytest.approx(VALUE)
    row = Adversary(game, policy, 0).row(0, 0, 0)
    assert (row.next_state.tolist(), row.probability.tolist()) == ([1, 2], [0.75, 0.25])
    for seed in range(5):
        outcomes = random_kernel(game, seed=seed).outcomes()
        assert set(outcomes.next_state[outcomes.step == 0]) == {1, 2}


def test_possible_states_are_kept(game, policy, tmp_path):
    game.save(tmp_path / "game.npz")
    game.to_table(tmp_path / "game.csv")
    spec = drmg.GameEnv(game).game_spec
    for kept in (
        drmg.load(tmp_path / "game.npz"),
        drmg.read_table(tmp_path / "game.csv"),
        game.with_slips(0.1).with_discount(0.5).with_uncertainty("kl:0.1").with_horizon(2),
        drmg.worst_kernel(game, policy),
        drmg.GameSpec.from_record(spec.to_record()),
    ):
        assert kept.possible_states == game.possible_states
    assert game.checksum() == game.with_possible_states(None).checksum()
    assert untrue_fact(spec, game) == ""
    assert untrue_fact(dataclasses.replace(spec, possible_states=None), game) == "possible_states"


def test_bounds_hold_when_the_copies_have_been_sampled_too(game, policy):
    table = game.outcomes()
    log = {
        "step": table.step,
        "state": table.state,
        "action_0": table.actions[:, 0],
        "reward_0": table.rewards[:, 0],
        "next_state": table.next_state,
        "terminated": table.step == 1,
    }
    spec = dataclasses.replace(drmg.GameEnv(game).game_spec, start_states=(0, 1, 2))
    certificate = drmg.certify(spec, log, policy, episodic=False)
    assert (certificate.lower_values[0, 0, 0], certificate.upper_values[0, 0, 0]) == pytest.approx((VALUE, VALUE))


@pytest.mark.parametrize(
    ("states", "message"), [([[0]], "each of 2 steps"), ([[0], []], r"\[1\] is empty"), ([[0], [4]], r"states\[1\]")]
)
def test_bad_lists_are_refused(game, states, message):
    with pytest.raises(ValueError, match=message):
        game.with_possible_states(states)


@pytest.mark.parametrize("end", [None, "end"])
def test_a_game_that_ends_at_once_is_not_started_again_by_the_adversary(end):
    game = drmg.from_rules(lambda *_: [(1.0, end, -1)], "start", [["pay"]], 2, "tv:0.2", terminal=lambda s: s == "end")
    assert drmg.solve(game).start_values[0] == pytest.approx(-1)  # with one table, it would pay again: -1.2


def test_a_table_cannot_start_in_a_state_that_cannot_occur(game, tmp_path):
    game.to_table(tmp_path / "game.csv")
    assert drmg.read_table(tmp_path / "game.csv", initial="start").checksum() == game.checksum()
    for initial in ("low", {"start": 0.5, "low": 0.5}, [0, 0, 1, 0]):
        with pytest.raises(ValueError, match=r"state 'low'.*cannot occur at step 0"):
            drmg.read_table(tmp_path / "game.csv", initial=initial)


def test_a_given_kernel_keeps_to_the_possible_states(game, policy):
    transitions = np.full((2, 4, 2, 4), 0.25)  # any row will do at the last step, or where play cannot be
    with pytest.raises(ValueError, match="state start, which cannot occur at step 1"):
        drmg.wrappers.ShiftedKernel(drmg.GameEnv(game), transitions)
    transitions[0, 0] = 0, 0.5, 0.5, 0
    kernel = drmg.wrappers.ShiftedKernel(drmg.GameEnv(game), transitions).kernel
    assert drmg.evaluate(kernel, policy).start_values[0] == pytest.approx(0.5 * 4 + 0.5 * 2)

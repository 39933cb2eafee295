import json
from pathlib import Path

import numba
import numpy as np
import pytest

from drmg.equilibria import solve_matrix_game
from drmg.equilibria.concepts import Equilibrium, deviation_value, expectation
from scripts import check_equilibria as oracle

HARD = json.loads((Path(__file__).parents[1] / "cases" / "hard_matrix_games.json").read_text())
CHICKEN = np.array([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])


@pytest.mark.parametrize("concept", oracle.CONCEPTS)
@pytest.mark.parametrize("case", HARD, ids=lambda case: case["breaks"].split(":")[0])
def test_games_that_break_other_solvers(case, concept):
    assert oracle.judge(np.array(case["payoffs"]), concept)[0] not in oracle.FAULTS


@pytest.mark.parametrize("concept", oracle.CONCEPTS)
def test_generated_degenerate_games(concept):
    verdicts = {seed: oracle.judge(oracle.generate(seed), concept)[0] for seed in range(600)}
    assert not {seed: verdict for seed, verdict in verdicts.items() if verdict in oracle.FAULTS}
    assert list(verdicts.values()).count("mixed" if concept == "nash" else "the sum of HiGHS") > 200


def test_the_oracle_sees_wrong_answers():
    crash, swerve = np.array([[0, 0], [0, 1.0]]), np.array([[1.0, 0], [0, 0]])
    assert oracle.exploitability(CHICKEN, crash, "ce") == pytest.approx(2 / 7)  # swerving earns 2, of a range of 7
    assert oracle.judge_sum(CHICKEN * 1.0, crash, "ce") == "below the optimum"
    assert oracle.judge_sum(CHICKEN * 1.0, 0.95 * swerve + 0.05 * crash, "ce") == "above the optimum"
    assert oracle.true_optimum(CHICKEN * 1.0, "ce") == pytest.approx(10.5 / 7)


@pytest.mark.parametrize("concept", ["ce", "cce"])
def test_the_best_correlated_equilibrium_of_chicken(concept):
    # Told to swerve, an agent obeys if 6 p + 2 q >= 7 p. The sum is largest at p = 2 q, with p + 2 q = 1.
    np.testing.assert_allclose(solve_matrix_game(CHICKEN, concept), [[0.5, 0.25], [0.25, 0]], rtol=1e-12, atol=0)


def test_the_irrational_nash_equilibrium_of_nau_gomez_canovas_and_hansen():
    # "On the geometry of Nash equilibria and correlated equilibria" (2004), section 4; the digits are Gambit's.
    table = [[[(3, 0, 2), (1, 0, 0)], [(0, 2, 0), (0, 1, 0)]], [[(0, 1, 0), (0, 3, 0)], [(1, 0, 0), (2, 0, 3)]]]
    joint = solve_matrix_game(np.moveaxis(table, -1, 0), "nash")
    first = [joint[0].sum(), joint[:, 0].sum(), joint[:, :, 0].sum()]
    assert first == pytest.approx([0.6192325794725537, 0.4798042226776053, 0.3788253360656313], abs=1e-12)


@pytest.mark.parametrize(("concept", "gap"), [(Equilibrium.CCE, 0), (Equilibrium.CE, 0.25)])
def test_the_gaps_of_openspiels_tests(concept, gap):
    payoffs, joint = np.array([1.0, 0, 0, 2, -1, 1]), np.array([0.5, 0, 0, 0.25, 0, 0.25])
    gain = numba.njit(lambda u, p, sizes, kind, room: deviation_value(u, p, sizes, 0, kind, room) - expectation(u, p))
    assert max(0, gain(payoffs, joint, np.array([3, 2]), int(concept.deviation), np.empty(6))) == gap


@pytest.mark.parametrize("concept", oracle.CONCEPTS)
@pytest.mark.parametrize("unit", [1, 1e-320, 8e307])
def test_a_zero_sum_game_is_played_by_minimax_in_any_unit(concept, unit):
    # Against (2/5, 3/5) both actions earn 1/5, for either agent. The third row is dominated.
    row = np.array([[2, -1], [-1, 1], [-2, -2]]) * unit
    expected = np.outer([0.4, 0.6, 0], [0.4, 0.6])
    np.testing.assert_allclose(solve_matrix_game([row, -row], concept), expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 2), (2, 1, 2, 2)])
def test_nash_is_the_pure_equilibrium_with_the_largest_sum(shape):
    games = np.random.default_rng(0).integers(5, size=(100, len(shape), *shape))
    for payoffs in (game for game in games if oracle.pure_equilibria(game).any()):
        best = np.where(oracle.pure_equilibria(payoffs), payoffs.sum(axis=0), -1).argmax()
        assert solve_matrix_game(payoffs, "nash").flat[best] == 1


@pytest.mark.parametrize("shape", [(4, 4), (3, 3, 3)])
def test_a_generic_mixed_nash_equilibrium_has_exact_zeros(shape):
    for payoffs in np.random.default_rng(1).random((100, len(shape), *shape)):
        joint = solve_matrix_game(payoffs, "nash")
        assert joint[joint > 0].min() > 1e-9


@pytest.mark.parametrize(
    ("shape", "concept"), [((14, 14), "ce"), ((60, 60), "cce"), ((40, 40), "nash"), ((2,) * 9, "nash")]
)
def test_larger_games(shape, concept):
    payoffs = np.random.default_rng(2).random((len(shape), *shape))
    payoffs[-1] = 0.3 * payoffs[-1] - payoffs[:-1].sum(axis=0)
    assert oracle.judge(payoffs, concept)[0] in ("mixed", "the sum of HiGHS")


def test_a_team_plays_its_best_joint_action_and_must_share_payoffs():
    assert solve_matrix_game([[[1, 0], [0, 2]]] * 2, "team").tolist() == [[0, 0], [0, 1]]
    with pytest.raises(ValueError, match=r"at actions \[0, 1\] agent 1 gets 7.0 and agent 0 gets 2.0"):
        solve_matrix_game(CHICKEN, "team")


def test_any_layout_is_read_and_left_unchanged():
    payoffs = np.asfortranarray(CHICKEN, np.float64)
    payoffs.setflags(write=False)
    assert np.array_equal(solve_matrix_game(payoffs), solve_matrix_game(CHICKEN.tolist()))


@pytest.mark.parametrize(
    ("payoffs", "concept", "message"),
    [
        (CHICKEN, "nsh", "did you mean 'nash'"),
        (3.0, "cce", r"shape \(n, \*A\).*not \(\)"),
        (CHICKEN[0], "cce", r"not \(2, 2\)"),
        (np.zeros((2, 0, 3)), "cce", "at least one action"),
        ([[[1, 2], [3]]], "cce", "rectangular"),
        ([["a", "b"]], "cce", "real numbers"),
        ([[0, np.nan]], "cce", r"payoffs\[0, 1\] is nan"),
        (np.zeros((21,) + (1,) * 21), "cce", "number of agents .* not 21"),
        (np.broadcast_to(0.0, (2, 10**5, 10**5)), "cce", "20,000,000,000 numbers; the limit is 10,000,000"),
        (np.broadcast_to(0, (2, 10**5, 10**5)), "cce", "20,000,000,000 numbers; the limit is 10,000,000"),
    ],
)
def test_bad_input_is_refused(payoffs, concept, message):
    with pytest.raises(ValueError, match=message):
        solve_matrix_game(payoffs, concept)


@pytest.mark.parametrize("concept", oracle.CONCEPTS)
def test_a_huge_game_is_solved_if_a_pure_equilibrium_settles_it_and_otherwise_refused(concept):
    assert solve_matrix_game([np.eye(300), np.eye(300)], concept)[0, 0] == 1
    with pytest.raises(ValueError, match=r"actions \(300, 300\) .* too large"):
        solve_matrix_game([np.eye(300), -2 * np.eye(300)], concept)


@pytest.mark.parametrize("concept", oracle.CONCEPTS)
def test_a_huge_constant_sum_game_is_solved(concept):
    # In a diagonal game, each agent is indifferent only if the other plays in inverse proportion to the entries.
    entries = np.arange(1.0, 301)
    joint, play = solve_matrix_game([np.diag(entries), 5 - np.diag(entries)], concept), 1 / entries / sum(1 / entries)
    np.testing.assert_allclose(joint, np.outer(play, play), rtol=1e-9)

    payoffs = np.random.default_rng(0).random((150, 170))
    joint = solve_matrix_game([payoffs, -payoffs], concept)
    assert (payoffs @ joint.sum(axis=0)).max() - (joint.sum(axis=1) @ payoffs).min() < 1e-9

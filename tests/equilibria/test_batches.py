from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from drmg.equilibria import (
    ALL_LEGAL,
    MatrixGames,
    barrier,
    decimal_simplex,
    double_double,
    run_first_stage,
    solve_games,
)
from drmg.equilibria.concepts import Equilibrium
from drmg.support.arrays import freeze
from scripts import check_equilibria as oracle

MIXING = [Equilibrium.NASH, Equilibrium.CE, Equilibrium.CCE]


def batch_of(games, concept, visits=None):
    """What `solve_games` takes, for games of shape (S, n, *A)."""
    games = np.array(games, float)
    payoffs = games.reshape(*games.shape[:2], -1)
    joint = np.full((len(games), payoffs.shape[2]), np.nan)
    visits = np.zeros(joint.shape, np.int64) if visits is None else np.array(visits)
    return MatrixGames(payoffs, np.array(games.shape[2:]), int(concept), visits, np.ones(len(games), bool), joint)


def solved(games, concept, visits=None, legal=ALL_LEGAL):
    *_, pending, joint = batch = batch_of(games, concept, visits)
    solve_games(batch, legal)
    assert not pending.any()
    return joint


def near_ties(count, *shape):
    random = np.random.default_rng(0)
    size = (count, len(shape), *shape)
    return random.integers(2, size=size) + 10 ** random.uniform(-13, -4, size)


@pytest.mark.parametrize("concept", list(Equilibrium))
def test_ties_go_to_the_least_visited_and_then_to_the_first(concept):
    joint = solved(np.ones((2, 2, 2, 2)), concept, [[3, 2, 1, 1], [0, 0, 0, 0]])
    assert joint.tolist() == [[0, 0, 1, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("concept", MIXING)
def test_visits_also_break_ties_between_equilibria_below_the_largest_sum(concept):
    # A prisoner's dilemma with two ways to defect.
    row = np.array([[3, 0, 0], [4, 1, 1], [4, 1, 1]])
    joint = solved([[row, row.T]] * 2, concept, [[0, 0, 0, 0, 5, 5, 0, 4, 5], [0, 0, 0, 0, 5, 5, 0, 5, 4]])
    assert joint.tolist() == np.eye(9)[[7, 8]].tolist()


def test_a_team_takes_the_largest_sum_even_if_it_is_no_equilibrium():
    row = np.array([[3, 0], [4, 1]])
    assert solved([[row, row.T]], Equilibrium.TEAM).tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize("concept", MIXING)
@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 2)])
def test_an_answer_depends_neither_on_the_batch_nor_on_threads(concept, shape):
    games = near_ties(400, *shape)
    with ThreadPoolExecutor(2) as pool:
        alone = list(pool.map(lambda game: solved([game], concept)[0], games))
    assert np.array_equal(solved(games, concept), alone)


@pytest.mark.parametrize("concept", MIXING)
def test_only_pending_states_are_touched_and_the_rest_are_counted(concept):
    games = near_ties(600, 3, 3)
    *_, pending, joint = batch = batch_of(games, concept)
    pending[::2] = False
    assert 0 < run_first_stage(batch, ALL_LEGAL) == pending.sum() < 100
    solve_games(batch, ALL_LEGAL)
    assert np.isnan(joint[::2]).all()
    assert np.array_equal(joint[1::2], solved(games[1::2], concept))


@pytest.mark.parametrize("concept", list(Equilibrium))
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 3])
def test_payoffs_that_are_not_finite_raise(concept, bad, place):
    games = np.zeros((1, 2, 2, 2))
    games[0, 1].flat[place] = bad
    with pytest.raises(ValueError, match="not numbers"):
        solved(games, concept)


@pytest.mark.parametrize("concept", MIXING)
def test_the_last_method_solves_games_on_its_own(concept):
    name = concept.name.lower()
    for game in map(oracle.generate, range(1000, 1150)):
        (payoffs,), num_actions, code, (visits,), _, (joint,) = batch_of([game], concept)
        if concept == Equilibrium.NASH:
            assert barrier.follow_barrier(payoffs, num_actions, joint)
        else:
            assert decimal_simplex.solve_in_decimals(payoffs, num_actions, code, visits, joint)
            assert oracle.judge_sum(game, joint, name) not in oracle.FAULTS
        assert oracle.exploitability(game, joint.reshape(num_actions), name) <= 1e-9


@pytest.mark.parametrize("concept", MIXING)
def test_running_out_of_work_raises_and_leaves_the_state_pending(concept, monkeypatch):
    monkeypatch.setattr(barrier, "STEPS", 1)
    monkeypatch.setattr(double_double, "_advance", lambda *_: False)
    monkeypatch.setattr(decimal_simplex, "_maximise", lambda tableau, _: np.zeros(tableau.shape[1] - 1))
    *_, pending, _ = batch = batch_of(near_ties(600, *[3] * (3 if concept == Equilibrium.NASH else 2)), concept)
    with pytest.raises(RuntimeError, match="passes the checks, in the game with payoffs"):
        solve_games(batch, ALL_LEGAL)
    assert pending.any()


@pytest.mark.parametrize(("concept", "shape"), [(Equilibrium.NASH, (3, 3, 3)), (Equilibrium.CE, (3, 3))])
def test_pausing_for_ctrl_c_changes_no_answer(concept, shape, monkeypatch):
    games = near_ties(300, *shape)
    expected = solved(games, concept)
    for module in (barrier, double_double):
        monkeypatch.setattr(module, "CALL_WORK", 200)
    assert np.array_equal(solved(games, concept), expected)


@pytest.mark.parametrize("concept", list(Equilibrium))
@pytest.mark.parametrize("shape", [(5,), (4, 3), (3, 2, 3)])
def test_a_state_is_solved_as_its_legal_subgame_and_nothing_else_is_read(concept, shape):
    random, games = np.random.default_rng(1), near_ties(300, *shape)
    visits = random.integers(3, size=(len(games), *shape))
    legal, expected = np.zeros(visits.shape, bool), np.zeros(visits.shape)
    for state, game in enumerate(games):
        own = np.ix_(*(np.unique(random.integers(count, size=4)) for count in shape))
        legal[state][own] = True
        alone = solved([game[:, *own].copy()], concept, [visits[state][own].ravel()])
        expected[state][own] = alone.reshape(legal[state][own].shape)
    masked, flat = np.where(legal[:, None], games, np.nan), (len(games), -1)
    joint = solved(masked, concept, visits.reshape(flat), freeze(legal.reshape(flat)))
    assert np.array_equal(joint, expected.reshape(flat))


@pytest.mark.parametrize("concept", MIXING)
def test_the_size_limit_is_that_of_the_legal_subgame(concept):
    legal = np.zeros((300, 300), bool)
    legal[:2, :2] = True
    joint = solved([[np.eye(300), -2 * np.eye(300)]], concept, legal=freeze(legal.reshape(1, -1)))
    assert joint.reshape(legal.shape)[legal] == pytest.approx([0.25] * 4)  # matching pennies


@pytest.mark.parametrize(("legal", "message"), [([0, 0, 0, 0], "no legal"), ([1, 0, 0, 1], "all combinations")])
def test_a_mask_that_is_no_subgame_is_refused(legal, message):
    with pytest.raises(ValueError, match=message):
        solved(np.ones((1, 2, 2, 2)), Equilibrium.CCE, legal=freeze(np.array([legal], bool)))

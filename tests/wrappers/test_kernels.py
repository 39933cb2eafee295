from collections import defaultdict

import numpy as np
import pytest

import drmg
from drmg.planning.kernels import given_kernel, random_kernel
from tests.wrappers.samples import awkward_game, correlated_policy

BY_PLACE = np.random.default_rng(0).choice([0, 0.2, 0.6], (3, 5))
SETS = [
    drmg.TV(0.3),
    drmg.TV(1.5),
    drmg.TV(BY_PLACE),
    drmg.TV(0.3, support="nominal"),
    drmg.KL(0.2),
    drmg.KL(20),
    drmg.ChiSquare(0.4),
    drmg.Contamination(0.25),
    drmg.FDivergence(lambda ratio: (np.sqrt(ratio) - 1) ** 2, 0.1),
]


def rows_of(game):
    """For each (step, state, actions), the probability of each (next state, end, rewards)."""
    rows, columns = defaultdict(dict), game.outcomes()
    for at, state in enumerate(columns.state):
        for step in range(game.horizon) if game.is_stationary else [columns.step[at]]:
            outcome = columns.next_state[at], columns.ends[at], tuple(columns.rewards[at])
            rows[step, state, *columns.actions[at]][outcome] = columns.probability[at]
    return rows


def plain_values(game, policy):
    values = np.zeros((game.num_agents, game.horizon + 1, game.num_states))
    for place, row in sorted(rows_of(game).items(), reverse=True):
        step, state = place[:2]
        for (next_state, ends, rewards), probability in row.items():
            worth = np.array(rewards) + (0 if ends else values[:, step + 1, next_state])
            values[:, step, state] += policy.joint[place] * probability * worth
    return values


def distances(kernel, game, agent):
    """Each row's divergence from the nominal one and its radius. It also checks who is paid what off the support."""
    ball, shifted, result = game.uncertainty[agent], rows_of(kernel), []
    radii = ball.radii(game.horizon, game.num_states) * ~game.terminal_mask
    for place, nominal in rows_of(game).items():
        paid = {rewards for _, _, rewards in nominal}
        for _, ends, rewards in shifted[place].keys() - nominal.keys():
            assert rewards in paid
            assert rewards[agent] == min(each[agent] for each in paid)
            assert game.ends_early or not ends
        outcomes = list(nominal | shifted[place])
        q, p = ([row.get(each, 0) for each in outcomes] for row in (shifted[place], nominal))
        result.append((ball.divergence(q, p), radii[place[:2]]))
    return np.array(result).T


@pytest.mark.parametrize("ball", SETS, ids=repr)
@pytest.mark.parametrize("ending", ["never", "flags", "terminal"])
@pytest.mark.parametrize(("seed", "stationary"), [(0, False), (1, True)])
def test_the_worst_kernel_is_in_the_set_attains_the_robust_value_and_beats_random_ones(ball, ending, seed, stationary):
    agent, sets = 1 - seed, [drmg.KL(0.05)] * 2
    sets[agent] = ball
    game = awkward_game(seed, sets, stationary=stationary, ending=ending)
    policy = correlated_policy(game)
    robust = drmg.evaluate(game, policy).values[agent]
    worst, shifted = drmg.worst_kernel(game, policy, f"player_{agent}"), random_kernel(game, agent, seed)
    for kernel in (worst, shifted):
        distance, radius = distances(kernel, game, agent)
        assert (distance <= radius + 1e-9).all()
        assert distance.max() > 0.05
    np.testing.assert_allclose(plain_values(worst, policy)[agent], robust, rtol=0, atol=1e-9)
    np.testing.assert_allclose(drmg.evaluate(worst, policy).values[agent], robust, rtol=0, atol=1e-9)
    assert (plain_values(shifted, policy)[agent] >= robust - 1e-9).all()


@pytest.mark.parametrize("id", drmg.envs.GAMES)
def test_the_worst_kernel_of_every_game_attains_the_robust_value(id):
    game = drmg.make(id).game
    policy = correlated_policy(game)
    plain = drmg.evaluate(drmg.worst_kernel(game, policy), policy).values[0]
    np.testing.assert_allclose(plain, drmg.evaluate(game, policy).values[0], rtol=0, atol=1e-9)


def test_the_adversary_springs_the_initial_shock_and_nothing_else():
    game = drmg.make("drmg/InitialShock-v0", radius=0.2).game
    shifted, nominal = rows_of(drmg.worst_kernel(game, drmg.Policy.uniform(game))), rows_of(game)
    for place, row in shifted.items():
        sprung = {(0, False, (1, 1)): 0.8, (1, False, (1, 1)): 0.2}
        assert row == pytest.approx(sprung if place[:2] == (0, 0) else nominal[place])


def test_the_adversary_shifts_the_rewards_of_a_bandit():
    # At KL radius 0.05, fair coins are worth 0.343218401635: the p below 0.5 with kl(p, 0.5) = 0.05.
    game = drmg.make("drmg/CorruptedBandit-v0", epsilon=0, radius=0.05).game
    rows = rows_of(drmg.worst_kernel(game, drmg.Policy.uniform(game)))
    assert [row[0, False, (1, 1)] for row in rows.values()] == pytest.approx([0.343218401635] * 9)


def test_a_random_kernel_follows_its_seed_and_reaches_the_edge_of_the_set():
    game = drmg.make("drmg/CorruptedBandit-v0", radius=0.05).game
    kernels = [random_kernel(game, seed=seed) for seed in (0, 0, 1)]
    assert kernels[0].checksum() == kernels[1].checksum() != kernels[2].checksum()
    assert distances(kernels[0], game, 0)[0] == pytest.approx(0.05)
    assert kernels[0].is_stationary


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("shape", [(5, 2, 3), (3, 5, 2, 3)])
def test_given_transitions_keep_the_nominal_rewards(stationary, shape):
    game = awkward_game(0, drmg.TV(0.1), stationary=stationary, ending="terminal")
    transitions = np.random.default_rng(0).dirichlet(np.ones(5), shape)
    shifted = rows_of(given_kernel(game, transitions, agent=1))
    for place, nominal in rows_of(game).items():
        wanted = np.eye(5)[3] if place[1] == 3 else transitions[place[-len(shape) :]]
        for state, mass in enumerate(wanted):
            before, after = ({key: p for key, p in row.items() if key[0] == state} for row in (nominal, shifted[place]))
            if before:
                assert after == pytest.approx({key: mass * p / sum(before.values()) for key, p in before.items()})
            elif mass:
                [((_, ends, rewards), probability)] = after.items()
                assert (ends, rewards[1]) == (state == 3, min(key[2][1] for key in nominal))
                assert probability == pytest.approx(mass)


def test_given_transitions_cannot_reach_states_whose_rewards_were_not_kept():
    game = drmg.Game.stationary([[[1, 0]], [[0, 1]]], [[[[1, 5]], [[2, 0]]]], horizon=2)
    with pytest.raises(ValueError, match="give the kernel as a Game"):
        given_kernel(game, np.full((2, 1, 2), 0.5))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.ones((5, 2, 3)), r"\(S, \*A, S\) = \(5, 2, 3, 5\), not \(5, 2, 3\)"),
        (np.ones((5, 2, 3, 5)), r"step 0, state 0, actions \[0, 0\] sum to 5"),
        (np.full((5, 2, 3, 5), np.nan), "nan, which is not a probability"),
        (awkward_game(0, "tv:0", actions=(3, 2)), r"num_actions is \(3, 2\), but the game's is \(2, 3\)"),
        (awkward_game(0, "tv:0", ending="terminal"), r"terminal is \(3,\)"),
    ],
)
def test_a_kernel_that_does_not_fit_is_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        given_kernel(awkward_game(0, "tv:0"), kernel)


def test_a_kernel_too_large_to_hold_is_refused():
    game = drmg.Game.stationary(np.full((100, 1, 100), 0.01), np.zeros((1, 100, 1)), horizon=10_000)
    with pytest.raises(ValueError, match=r"a kernel of this game .* the limit is"):
        drmg.worst_kernel(game, drmg.Policy.uniform(game))

import numpy as np
import pytest

import drmg


def draw(**options):
    return drmg.make("drmg/RandomGame-v0", **options).game


@pytest.mark.parametrize(("states", "outcomes"), [(1, 1), (7, 1), (7, 3), (7, 7)])
def test_each_row_has_distinct_next_states_and_one_reward(states, outcomes, table_of):
    table = table_of(draw(agents=3, actions=[2, 1, 3], states=states, outcomes=outcomes))
    assert set(table) == {(state, actions) for state in range(states) for actions in np.ndindex(2, 1, 3)}
    for row in table.values():
        assert len({after for after, _, _ in row}) == len(row) == outcomes
        assert max(row.values()) <= 10.000001 * min(row.values())
        (rewards,) = {rewards for _, rewards, _ in row}
        assert len(set(rewards)) == 3
        assert all(0 <= reward < 1 for reward in rewards)


def test_every_state_is_equally_likely_to_follow():
    # 8,000 rows hold each state with chance 3/5: a mean of 4,800 and a standard deviation of 44.
    assert np.bincount(draw(states=5, actions=40).rows.next_state) == pytest.approx([4800] * 5, abs=200)


@pytest.mark.parametrize("agents", [2, 3, 4])
def test_payoffs_change_only_the_rewards(agents):
    general, zero_sum, team = (draw(agents=agents, payoffs=kind).rows for kind in ("general-sum", "zero-sum", "team"))
    assert not zero_sum.rewards.sum(axis=1).any()
    assert zero_sum.rewards.all()
    assert (team.rewards == general.rewards[:, :1]).all()
    for other in zero_sum, team:
        assert np.array_equal(other.next_state, general.next_state)
        assert np.array_equal(other.probability, general.probability)


def test_a_non_stationary_game_draws_each_step_anew(table_of):
    game = draw(stationary=False, horizon=2)
    first, second = table_of(game, 0), table_of(game, 1)
    assert first.keys() == second.keys() == table_of(draw()).keys()
    assert all(first[row] != second[row] for row in first)

from collections import Counter

import numpy as np
import pytest

import drmg

UP, RIGHT, DOWN, LEFT, STAY = range(5)
#: Each digit marks that agent's goal.
MAP = ["....", "....", "1xx0"]


def tries(cell, agent, action, slip):
    """The cells at which one agent aims, with their chances, read off the map."""
    row, column = cell
    if MAP[row][column] in ("x", str(agent)) or action == STAY:
        return [(cell, 1)]
    up, down = (max(row - 1, 0), column), (min(row + 1, 2), column)
    left, right = (row, max(column - 1, 0)), (row, min(column + 1, 3))
    ahead, *sides = {
        UP: (up, left, right),
        DOWN: (down, left, right),
        LEFT: (left, up, down),
        RIGHT: (right, up, down),
    }[action]
    return [(ahead, 1 - slip), *((side, slip / 2) for side in sides)]


def settle(cells, targets):
    pay = [{"x": -1, str(agent): 1}.get(MAP[row][column], -0.05) for agent, (row, column) in enumerate(targets)]
    out = [abs(reward) == 1 for reward in pay]
    if targets[0] == targets[1] and not any(out):
        return f"{cells[0]} and {cells[1]}", (-0.25, -0.25), False
    rewards = tuple(0 if out[agent] and targets[agent] == cells[agent] else pay[agent] for agent in (0, 1))
    return f"{targets[0]} and {targets[1]}", rewards, all(out)


def test_every_row_follows_the_map(table_of):
    game = drmg.make("drmg/GridCrossing-v0", rows=3, columns=4, slip=0.3).game
    table = table_of(game)
    pairs = [(a, b) for a in np.ndindex(3, 4) for b in np.ndindex(3, 4) if a != b or MAP[a[0]][a[1]] != "."]
    assert game.num_states == len(pairs)
    assert game.state_names[game.initial.argmax()] == "(2, 0) and (2, 3)"
    for a, b in pairs:
        for actions in np.ndindex(5, 5):
            expected = Counter()
            for first, p in tries(a, 0, actions[0], 0.3):
                for second, q in tries(b, 1, actions[1], 0.3):
                    expected[settle((a, b), (first, second))] += p * q
            assert table[f"{a} and {b}", actions] == pytest.approx(dict(expected))


def test_without_slips_one_agent_gives_way():
    # Up, four across and down are five paid steps and the arrival. They would meet in the middle, so one waits a step.
    game = drmg.make("drmg/GridCrossing-v0", slip=0).game
    assert sorted(drmg.solve(game, "nash").start_values) == pytest.approx([1 - 6 * 0.05, 1 - 5 * 0.05])


@pytest.mark.parametrize(("uncertainty", "row"), [("kl:0", 1), ("kl:0.1", 0)])
def test_only_robust_agents_keep_away_from_the_cliff(uncertainty, row):
    env = drmg.make("drmg/GridCrossing-v0", slip=0)
    joint = drmg.solve(drmg.make("drmg/GridCrossing-v0", uncertainty=uncertainty).game, "nash").policy.flat
    env.reset(seed=0)
    path = []
    while env.agents:
        actions = divmod(int(joint[env.current_step, env.current_state].argmax()), 5)
        env.step(dict(zip(env.agents, actions, strict=True)))
        path.append(env.game.state_names[env.current_state].split(" and "))
    for own in zip(*path, strict=True):
        assert {cell for cell in own if cell.endswith(", 2)")} == {f"({row}, 2)"}
    assert path[-1] == ["(2, 4)", "(2, 0)"]

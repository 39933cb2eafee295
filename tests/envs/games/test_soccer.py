from collections import Counter

import numpy as np
import pytest

import drmg

UP, RIGHT, DOWN, LEFT, STAY = range(5)
PITCHES = {
    (4, 5): ["#.....#", "<...B.>", "<.A...>", "#.....#"],
    (2, 3): ["<..B>", "<A..>"],
    (3, 4): ["#....#", "<.AB.>", "#....#"],
    (1, 2): ["<AB>"],
}


def name(first, second, holder):
    return f"{first} and {second}, player_{holder} has the ball"


def referee(pitch, cells, holder, actions, order):
    """One step, read off a drawing of the pitch."""
    squares = {(row, column - 1): square for row, line in enumerate(pitch) for column, square in enumerate(line)}
    cells = list(cells)
    for player in order:
        row, column = cells[player]
        to = [(row - 1, column), (row, column + 1), (row + 1, column), (row, column - 1), (row, column)][
            actions[player]
        ]
        if to == cells[1 - player]:
            holder = 1 - player
        elif squares.get(to) == "><"[player] and holder == player:
            return f"player_{player} has scored", (1 - 2 * player, 2 * player - 1), True
        elif squares.get(to, "#") in ".AB":
            cells[player] = to
    return name(*cells, holder), (0, 0), False


@pytest.mark.parametrize(("rows", "columns"), PITCHES)
def test_every_row_follows_the_referee(rows, columns, table_of):
    game, pitch = drmg.make("drmg/Soccer-v0", rows=rows, columns=columns).game, PITCHES[rows, columns]
    table, cells = table_of(game), list(np.ndindex(rows, columns))
    positions = [(a, b, holder) for a in cells for b in cells if a != b for holder in (0, 1)]
    assert game.num_states == len(positions) + 2
    for a, b, holder in positions:
        for actions in np.ndindex(5, 5):
            seen = Counter(referee(pitch, (a, b), holder, actions, order) for order in ((0, 1), (1, 0)))
            assert table[name(a, b, holder), actions] == {outcome: count / 2 for outcome, count in seen.items()}

    starts = [next((row, line.index(mark) - 1) for row, line in enumerate(pitch) if mark in line) for mark in "AB"]
    initial = {game.state_names[state]: game.initial[state] for state in np.flatnonzero(game.initial)}
    assert initial == {name(*starts, 0): 0.5, name(*starts, 1): 0.5}


def test_the_order_of_moves_decides_a_race_for_one_cell(table_of):
    # Whoever comes second runs into the first, who then has the ball.
    table = table_of(drmg.make("drmg/Soccer-v0", rows=2, columns=3).game)
    assert table[name((0, 0), (0, 2), 0), (RIGHT, LEFT)] == {
        (name((0, 1), (0, 2), 0), (0, 0), False): 0.5,
        (name((0, 0), (0, 1), 1), (0, 0), False): 0.5,
    }


def test_the_small_pitch_is_fair_and_takes_skill():
    game = drmg.make("drmg/Soccer-v0", rows=2, columns=3).game
    assert drmg.solve(game.with_uncertainty("tv:0"), "nash").start_values == pytest.approx([0, 0], abs=1e-8)
    assert drmg.solve(game, "nash").start_values.sum() < -0.05
    assert drmg.evaluate(game, drmg.Policy.uniform(game)).gap > 0.5

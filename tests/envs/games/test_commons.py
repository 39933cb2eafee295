import pytest

import drmg


def stocks(*levels, rewards, each):
    return {(f"stock of {level}", rewards, False): each for level in levels}


@pytest.mark.parametrize(
    ("state", "asked", "expected"),
    [
        ("stock of 6", (0, 0), stocks(6, rewards=(0, 0), each=1)),
        # Exactly half is left, which is safe; 0 to 3 units grow back.
        ("stock of 6", (1, 2), stocks(3, 4, 5, 6, rewards=(1, 2), each=1 / 4)),
        (
            "stock of 5",
            (1, 2),
            stocks(2, 3, 4, 5, 6, rewards=(1, 2), each=0.9 / 5) | {("collapsed", (1, 2), False): 0.1},
        ),
        ("stock of 3", (0, 3), {("collapsed", (0, 3), False): 1}),
        # Four are asked for and two are there.
        ("stock of 2", (1, 3), {("collapsed", (0.5, 1.5), False): 1}),
        ("collapsed", (0, 0), {("collapsed", (0, 0), False): 1}),
        ("collapsed", (1, 3), {("collapsed", (0, 0), False): 1}),
    ],
)
def test_worked_cases(state, asked, expected, table_of):
    game = drmg.make("drmg/Commons-v0", actions=[2, 4], capacity=6, risk=0.1).game
    assert table_of(game)[state, asked] == pytest.approx(expected)


def test_it_starts_full_and_the_collapse_is_a_fail_state():
    spec = drmg.make("drmg/Commons-v0", agents=3).game_spec
    assert list(spec.start_states) == [8]
    assert [list(states) for states in spec.fail_states] == [[0]] * 3

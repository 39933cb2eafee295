"""Worst cases that are known from elsewhere: reference cases, published values and closed forms."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from drmg.uncertainty import KL, TV, ChiSquare, Contamination, parse_uncertainty

CASES = json.loads((Path(__file__).parents[1] / "cases" / "worst_case.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['set']}:{case['radius']} {case['why']}")
def test_reference_cases(case):
    ball, p, values = parse_uncertainty(f"{case['set']}:{case['radius']}"), case["p"], np.array(case["values"])
    tolerance = 1e-9 * np.ptp(values) + np.spacing(abs(case["worst_value"]))
    assert abs(ball.worst_value(p, values) - case["worst_value"]) <= tolerance
    attained = values.min() + ball.worst_distribution(p, values) @ (values - values.min())
    assert abs(attained - case["worst_value"]) <= tolerance


@pytest.mark.parametrize(("l1_budget", "published"), [(0, 2.3), (1, 1.1), (2, 1.0)])
def test_values_published_in_the_tests_of_craam(l1_budget, published):
    assert TV(l1_budget / 2).worst_value([0.4, 0.3, 0.1, 0.2], [1, 2, 5, 4]) == pytest.approx(published, abs=1e-14)


@pytest.mark.parametrize(
    ("ball", "expected"),
    [
        (TV(0.25), [0.25, 0.5, 0.25]),  # 0.25 leaves the best state for the unreachable worst
        (TV(0.25, support="nominal"), [0.25, 0.75, 0]),
        (Contamination(0.2), [0.4, 0.4, 0.2]),
        (ChiSquare(0.25), [0.25, 0.75, 0]),  # 2 * 0.25 ** 2 / 0.5 = 0.25
        (KL(0.25 * math.log(0.5) + 0.75 * math.log(1.5)), [0.25, 0.75, 0]),
    ],
    ids=str,
)
def test_worst_distribution_of_a_coin(ball, expected):
    assert ball.worst_distribution([0.5, 0.5, 0], [4, 2, 0]) == pytest.approx(expected, abs=1e-13)
    assert ball.divergence(expected, [0.5, 0.5, 0]) == pytest.approx(ball.radius, abs=1e-15)


@pytest.mark.parametrize("rare", [1e-10, 1e-100, 1e-300, 1e-320])
def test_kl_finds_a_rare_disaster(rare):
    radius = 0.3 * (math.log(0.3) - math.log(rare)) + 0.7 * math.log(0.7)  # that of q = (0.3, 0.7)
    assert KL(radius).worst_value([rare, 1 - rare], [0, 1]) == pytest.approx(0.7, abs=1e-13 + rare)


@pytest.mark.parametrize("ball", [KL, ChiSquare, TV])
def test_no_radius_reaches_outside_the_support(ball):
    ball = ball(1, support="nominal") if ball is TV else ball(1)
    assert ball.divergence([[0.5, 0.5], [1, 0]], [1, 0]).tolist() == [math.inf, 0]


def test_small_divergences_keep_their_digits():
    # KL is half of chi-square, 4 * shift ** 2, up to a term in shift ** 4.
    shift = 2.0**-24
    assert KL(1).divergence([0.5 + shift, 0.5 - shift], [0.5, 0.5]) == pytest.approx(2 * shift**2, rel=1e-8, abs=0)

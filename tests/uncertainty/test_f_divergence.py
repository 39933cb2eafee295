"""A user's own f."""

import math
import pickle

import numpy as np
import pytest

from drmg.uncertainty import KL, TV, ChiSquare, FDivergence, UncertaintySet


@pytest.mark.parametrize(
    ("f", "known"),
    [
        (lambda t: t * math.log(t), KL(1)),  # fails at 0, and on arrays
        (lambda t: t * np.log(t) - t + 1, KL(1)),  # NaN at 0, and cancels near 1
        (lambda t: (t - 1) ** 2, ChiSquare(1)),
        (lambda t: t**2 - 1, ChiSquare(1)),
        (lambda t: abs(t - 1) / 2, TV(1, support="nominal")),
        (lambda t: max(1 - t, 0), TV(1, support="nominal")),
    ],
)
def test_agrees_with_the_built_in_set(f, known):
    ball, rng = FDivergence(f, 1), np.random.default_rng(0)
    for digits in (0, 12, 290):
        p = rng.random((40, 4)) * 10 ** -(digits * rng.random((40, 4)) * (rng.random((40, 4)) < 0.4))
        p[:, 3] += 0.01
        p /= p.sum(axis=1, keepdims=True)
        for radius in (1e-300, 1e-16, 1e-14, 1e-9, 1e-4, 0.1, 0.7, 5, 300, 1e6):
            values = rng.permutation([0, 1, *rng.random(2)])
            error = ball.with_radius(radius).worst_value(p, values) - known.with_radius(radius).worst_value(p, values)
            assert np.abs(error).max() <= 1e-7
    q, p = rng.dirichlet(np.ones(4), size=(2, 50))
    q[0] = [0, 0, 0.5, 0.5]
    assert ball.divergence(q, p) == pytest.approx(known.divergence(q, p), rel=1e-7)


def test_a_capped_ratio_gives_the_conditional_value_at_risk():
    ball = FDivergence(lambda t: 0 if t <= 1 / 0.3 else math.inf, 0.1)
    # The lowest 0.3 of the mass: 0.1 at 0 and 0.2 at 3.
    assert ball.worst_value([0.1, 0.5, 0.4], [0, 3, 9]) == pytest.approx(2, abs=1e-9)
    assert ball.divergence([[0.3, 0.7], [0.4, 0.6]], [0.1, 0.9]).tolist() == [0, math.inf]


def test_a_floor_under_the_ratio_gives_contamination_within_the_support():
    ball = FDivergence(lambda t: 0 if t >= 0.7 else math.inf, 0.1)
    assert ball.worst_value([0.1, 0.5, 0.4], [0, 3, 9]) == pytest.approx(0.7 * 5.1, abs=1e-9)
    assert ball.divergence([[0.6, 0.4], [0.7, 0.3]], [0.5, 0.5]).tolist() == [0, math.inf]


def test_a_free_zone_is_used_at_the_smallest_radius():
    ball = FDivergence(lambda t: max(abs(t - 1) - 0.3, 0), 1e-300)
    assert ball.worst_value([0.5, 0.5], [0, 1]) == pytest.approx(0.5 * 0.7, abs=1e-9)


def test_reverse_kl_never_empties_an_outcome():
    ball = FDivergence(lambda t: -math.log(t), 2)
    # -log(4 * q * (1 - q)) / 2 = 2
    assert ball.worst_value([0.5, 0.5], [0, 1]) == pytest.approx((1 - math.sqrt(1 - math.exp(-4))) / 2, abs=1e-7)
    assert ball.divergence([1, 0], [0.5, 0.5]) == math.inf


def test_a_lambda_survives_pickling_and_storing():
    ball = FDivergence(lambda t: abs(t - 1) / 2, [[0.1, 0.2]])
    for copy in (pickle.loads(pickle.dumps(ball)), UncertaintySet.from_record(ball.to_record())):
        assert copy == ball
        assert copy.with_radius(0.2).worst_value([0.5, 0.5], [0, 1]) == pytest.approx(0.3)
    assert ball != FDivergence(lambda t: abs(t - 1), ball.radius)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda t: t * t, r"f\(1\) must be 0, not 1"),
        (lambda t: math.log(t), "not convex"),
        (lambda t: min(abs(t - 1), 1), "not convex: at t = 2 "),
        (lambda t: (t - 1) ** 2 + 0.01 * (t > 1.3), "not convex"),
        (lambda t: abs(t - 1) + 1e-3 * math.sin(t - 1), "not convex"),
        (lambda t: math.inf if 2 < t < 3 else abs(t - 1), "not convex"),
        (lambda t: -math.log(2 - t), r"f\(2\) is nan"),
        (lambda t: 0 if t == 1 else math.inf, "finite near 1"),
        (lambda t: math.log(math.cosh(t - 1)), "overflows at t = 711"),
        (lambda t: np.log(np.cosh(t - 1)), "overflows at t = 711"),
        (lambda t: None, "must give a real number"),
        (0.1, "f must be a function"),
    ],
)
def test_bad_functions_are_refused(f, message):
    with pytest.raises(ValueError, match=message):
        FDivergence(f, 0.1)


def test_what_lies_beyond_the_samples_is_refused():
    ball = FDivergence(lambda t: -np.log(t), 0.1)
    with pytest.raises(ValueError, match=r"cannot solve p\[1\], whose rarest outcome has mass 1e-305"):
        ball.worst_value([[0.5, 0.5], [1e-305, 1]], [0, 1])
    with pytest.raises(ValueError, match=r"q / p at \[0\] is 2e-20"):
        ball.divergence([1e-20, 1], [0.5, 0.5])
    with pytest.raises(ValueError, match=r"radius is 1e\+07"):
        ball.with_radius(1e7)


@pytest.mark.parametrize(
    ("ratios", "heights", "message"),
    [
        ([0, 1, 2], [1, 0], "the same"),
        ([0, 2, 1], [1, 1, 0], "ascend"),
        ([0, 1, 2, 3], [1, 0, 2, 3], "convex"),
        ([0, 1, 2], [2, 1, 2], "minimum, 0"),
        ([0, 1, 2], [1, 0, math.nan], r"heights\[2\] is nan"),
    ],
)
def test_bad_records_are_refused(ratios, heights, message):
    with pytest.raises(ValueError, match=message):
        UncertaintySet.from_record({"name": "f-divergence", "radius": 0.1, "ratios": ratios, "heights": heights})


def test_an_f_that_takes_arrays_but_raises_on_overflow_works():
    ball = FDivergence(np.vectorize(lambda t: math.sqrt((t - 1) ** 2) / 2), 0.2)  # total variation
    assert ball.worst_value([0.5, 0.5], [0, 1]) == pytest.approx(0.3)

"""Shapes, bad input, texts and records."""

import json
import math
import pickle

import numpy as np
import pytest

from drmg.uncertainty import KL, TV, ChiSquare, Contamination, UncertaintySet, as_sets, parse_uncertainty

BALLS = [TV(0.2), TV(0.2, support="nominal"), KL(0.1), KL(0), ChiSquare(1e-20), Contamination(1 / 3)]
every_ball = pytest.mark.parametrize("ball", BALLS, ids=str)


@every_ball
def test_any_batch_shape_and_layout_gives_the_rows_own_values(ball):
    rng = np.random.default_rng(0)
    p, values = rng.dirichlet(np.ones(40), size=(2, 3)), rng.random(40)
    expected = np.array([[ball.worst_value(row.tolist(), values) for row in rows] for rows in p])
    assert isinstance(ball.worst_value(p[0, 0], values), float)
    assert ball.worst_value(np.asfortranarray(p), values) == pytest.approx(expected, abs=1e-14)
    assert ball.worst_value(p[..., ::-1], values[::-1]) == pytest.approx(expected, abs=1e-14)
    assert ball.worst_value(p * (1 + 9e-7), values) == pytest.approx(expected, abs=1e-13)
    assert ball.worst_value(p.astype(np.float32), values) == pytest.approx(expected, abs=1e-7)
    assert ball.worst_distribution(p, values) @ values == pytest.approx(expected, abs=1e-13)
    assert ball.worst_value(p[:0], values).shape == (0, 3)
    assert ball.divergence(p[:, :1], p[0]).shape == (2, 3)
    assert p.flags.writeable
    assert values.flags.writeable


@every_ball
@pytest.mark.parametrize("place", [0, 17, 39])
@pytest.mark.parametrize(
    ("entry", "message"), [(math.nan, "holds nan"), (math.inf, "sums to inf"), (-1e-30, "holds -1e-30"), (0.1, "1.1,")]
)
def test_one_bad_entry_in_a_long_row_is_named(ball, place, entry, message):
    p = np.zeros((3, 40))
    p[:, 5:7] = 0.5
    p[1, place] = entry
    for method in (ball.worst_value, ball.worst_distribution):
        with pytest.raises(ValueError, match=rf"p\[1\] .*{message}"):
            method(p, np.arange(40))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TV(0.1).worst_value([0.5, 0.5], [1, 2, 3]), r"not \(2,\) and \(3,\)"),
        (lambda: TV(0.1).worst_value(1, [1]), "must have shape"),
        (lambda: TV(0.1).worst_value([], []), "S > 0"),
        (lambda: KL(0.1).worst_value([0, 0], [1, 2]), "sums to 0"),
        (lambda: KL(0.1).worst_value([1, 0], [1, math.nan]), r"values\[1\] is nan"),
        (lambda: KL(0.1).worst_value([0.5, 0.5], [-1e308, 1e308]), "range must be at most"),
        (lambda: KL([[0.1, 0.2]]).worst_value([1], [1]), "a radius per step and state"),
        (lambda: KL([[0.1, 0.2]]).worst_distribution([1], [1]), "a radius per step and state"),
        (lambda: KL(0.1).divergence([1], [0.5, 0.5]), "shapes"),
        (lambda: KL(0.1).divergence(np.ones((2, 1)), np.ones((3, 1))), "shapes"),
        (lambda: KL(0.1).divergence([0.5, 0.6], [0.5, 0.5]), "q sums to 1.1"),
        (lambda: Contamination(1.5), r"must be in \[0, 1\]"),
        (lambda: parse_uncertainty("tv"), "name:radius"),
        (lambda: parse_uncertainty(0.1), "name:radius"),
        (lambda: parse_uncertainty("chi:0.1"), "did you mean 'chi2'"),
        (lambda: parse_uncertainty("f-divergence:0.1"), "unknown uncertainty set"),
        (lambda: parse_uncertainty("kl:big"), "must be a number, not 'big'"),
        (lambda: parse_uncertainty("kl:-1"), "KL radius is -1"),
        (lambda: parse_uncertainty("kl:nan"), "KL radius is nan"),
        (lambda: as_sets([TV(0.1)], 2), "each of the 2 agents, not 1"),
        (lambda: as_sets([TV(0.1), 0.1], 2), r"uncertainty\[1\] must be a set"),
        (lambda: as_sets(TV, 2), "uncertainty must be a set"),
        (lambda: UncertaintySet.from_record(["kl", 0.1]), "must be a dict"),
        (lambda: UncertaintySet.from_record({"radius": 0.1}), "unknown uncertainty set None"),
        (lambda: UncertaintySet.from_record({"name": "tv", "radius": 0.1, "support": "nominal"}), "must hold"),
        (lambda: UncertaintySet.from_record({"name": "tv", "radius": "0.1"}), "real numbers"),
        (lambda: type("Mine", (KL,), {})(0.1).to_record(), "needs a `name` of its own"),
        (lambda: type("Mine", (KL,), {"name": "kl"}), "belongs to KL"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@every_ball
def test_texts_records_and_pickles_give_the_set_back(ball):
    assert parse_uncertainty(str(ball)) == ball
    assert UncertaintySet.from_record(json.loads(json.dumps(ball.to_record()))) == ball
    assert pickle.loads(pickle.dumps(ball)) == ball
    varying = ball.with_radius([[0.1], [0.3]])
    assert UncertaintySet.from_record(varying.to_record()) == varying != ball


def test_sets_are_shared_or_listed_by_agent():
    assert as_sets(KL(0.1), 2) == as_sets(" KL : 0.1 ", 2) == (KL(0.1), KL(0.1))
    mixed = (TV(0.2, support="nominal"), ChiSquare(1))
    assert as_sets("TV-Nominal:.2, chi2:1", 2) == as_sets(["tv-nominal:0.2", ChiSquare(1)], 2) == mixed

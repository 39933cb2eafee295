"""Keeps docs/equations.md true: each function exists, names its equation, and gives what is worked out here."""

import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import drmg
from drmg.equilibria import ALL_LEGAL
from drmg.equilibria.concepts import Deviation, Equilibrium, expectation
from drmg.estimation.counts import Counts
from drmg.learners import Estimate, Later, PaperBonus

PAGE = (Path(__file__).parents[2] / "docs/equations.md").read_text("utf-8")
NAMES = dict(re.findall(r"^\| (?:Eq\. )?(\(\d+\)|Algorithm 1) \|.*`(\S+)` \|$", PAGE, re.MULTILINE))
IOTA = np.log(2**2 * 1 * 2**2 * 100**1.5 / 0.05)
LATER = Later(np.array([[1.0, 0.0]]), np.array([[0.5, 0.0]]))


def equation(number):
    return pkgutil.resolve_name(NAMES[f"({number})"])


def estimate(uncertainty):
    """At step 0, state 0 has paid 0.5 four times, and led three times to itself and once to state 1."""
    sizes = {"agents": ("a",), "num_actions": (1,), "horizon": 2, "num_states": 2, "read_state": len}
    counts = Counts(drmg.GameSpec(**sizes, reward_range=(0, 1), uncertainty=uncertainty, ends_early=False))
    for next_state in (0, 0, 1, 0):
        equation(6)(counts, 0, 0, 0, next_state, (0.5,))
    return Estimate(counts, 0.05).update()


def test_the_page_lists_every_equation_and_each_function_names_its_own():
    assert list(NAMES) == ["Algorithm 1", *(f"({number})" for number in range(5, 18))]
    for label, name in NAMES.items():
        assert label in inspect.getdoc(pkgutil.resolve_name(name))


def test_counts_and_frequencies():
    seen = estimate("tv:0.25")
    assert seen.visits(0).tolist() == [[4], [0]]
    assert equation(5)(seen.times, 4).tolist() == [0.75, 0.25]


def test_backups_and_bonuses():
    seen, bonus = estimate("tv:0.25"), PaperBonus(100, scale=1e-3)
    assert equation(16)(seen.model, 0, LATER.upper)[0, 0] == 0.5 + (0.75 - 0.25) * 1
    # The middle values are 0.75 and 0, and their widths 0.5 and 0.
    beta = 1e-3 * (np.sqrt(IOTA * 0.75**2 * 3 / 16 / 4) + 2**2 * 2 * IOTA / 4) + 2 * 0.75 * 0.5 / 2 + 0.1
    assert equation(12)(bonus, seen, 0, LATER)[0, 0] == pytest.approx(beta)
    assert equation(7)(bonus, seen, 0, LATER)[0, :, 0] == pytest.approx([1 + beta, 2])
    assert equation(8)(bonus, seen, 0, LATER, np.ones((2, 1)))[0, :, 0] == pytest.approx([0.75 - beta, 0])
    assert equation(13)(bonus, estimate("kl:0.1"), 0)[0, 0] == pytest.approx(1e-3 * 2 * 2 / 0.1 * np.sqrt(IOTA) + 0.1)


@pytest.mark.parametrize(("number", "radius"), [(14, 0.25), (15, 0.75 * np.log(1.5) + 0.25 * np.log(0.5))])
def test_worst_cases(number, radius):
    # Both radii just allow (0.5, 0.5) to become (0.75, 0.25).
    value = equation(number)(np.array([0.5, 0.5]), np.array([0.0, 4.0]), 0.0, radius, np.empty(0), np.empty(3))
    assert value == pytest.approx(1)


def test_equilibria_and_values():
    pennies = np.array([[[1.0, 0, 0, 1]], [[0.0, 1, 1, 0]]])
    policy = equation(9)(pennies, np.array([2, 2]), int(Equilibrium.NASH), ALL_LEGAL)
    assert policy == pytest.approx(0.25)
    assert equation(17)(policy, pennies) == pytest.approx(0.5)
    bounds = pennies - 1, pennies, np.array([2, 2]), int(Deviation.COARSE)
    assert equation(11)(policy, *bounds)[0] == pytest.approx(-0.5)
    assert equation(10)(policy, *bounds)[1] == pytest.approx(0.5)
    # Where both show heads, the second agent earns 0, and would earn 1 by deviating.
    assert equation(10)(np.array([[1.0, 0, 0, 0]]), *bounds)[1].tolist() == [[1], [1]]
    assert expectation(pennies[0, 0], policy[0]) == pytest.approx(0.5)  # compiled by now, for compiled callers only

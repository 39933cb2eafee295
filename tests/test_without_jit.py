"""Small problems run as Python, and with NUMBA_DISABLE_JIT=1 all do. The numbers are those of the compiled code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import drmg
from drmg.equilibria.concepts import Equilibrium
from drmg.equilibria.double_double import solve_double_double
from drmg.support import jit
from tests.dense import uniform_log
from tests.masked import masked_game
from tests.samples import SETS
from tests.uncertainty.test_own_sets import Allocating, Plain
from tests.uncertainty.test_whole_rows import GAMES


def planned():
    for f in (lambda t: abs(t - 1), lambda t: (t - 1) ** 2):
        yield drmg.FDivergence(f, 0.2).worst_value([[0.5, 0.3, 0.2], [0, 0.01, 0.99], [0, 1, 0]], [1, 2, 4])
    for ball in (*SETS, "tv:0", Allocating(0.2), Plain(0.2)):
        game = masked_game(1, ball, stationary=True).with_discount(0.8)
        for each in (game, game.with_horizon(None)):
            yield drmg.solve(each).start_values
            yield drmg.evaluate(each, drmg.Policy.uniform(each), "ce").gains
    for game in (make() for make in GAMES.values()):
        policy = drmg.solve(game).policy
        yield drmg.evaluate(drmg.worst_kernel(game, policy), policy).start_values[0]
        yield drmg.solve(game.with_discount(0.5).with_horizon(None), "nash").start_values
    game = drmg.make("drmg/RandomGame-v0", agents=3, states=3, horizon=2).game
    yield from (drmg.solve(game, concept).start_values for concept in ("nash", "ce"))
    chicken, joint = np.array([[6.0, 2, 7, 0], [6, 7, 2, 0]]), np.empty(4)
    assert solve_double_double(chicken, np.array([2, 2]), int(Equilibrium.CE), np.zeros(4, np.int64), joint)
    yield joint


def played():
    game = masked_game(1, "tv:0.2")
    env, uniform = drmg.GameEnv(game), drmg.Policy.uniform(game)
    run = drmg.train(drmg.Ronavi(env.game_spec, seed=0), env, 10, seed=0, progress=False)
    yield from (run.gaps, run.certificates, drmg.certify(env.game_spec, uniform_log(game, 200), uniform).gap)

    moved = drmg.GameEnv(GAMES["wasserstein"]())
    yield drmg.certify(moved.game_spec, uniform_log(moved.game, 200), drmg.Policy.uniform(moved.game)).lower_values

    attacked = drmg.wrappers.AdversarialKernel(env, policy=uniform, agent=0)
    shifted = drmg.wrappers.ShiftedKernel(drmg.GameEnv(game), drmg.worst_kernel(game, uniform, 1))
    for each in (attacked, shifted):
        for seed in range(5):
            each.reset(seed=seed)
            while each.agents:
                masks = each.unwrapped.game.legal
                place = each.unwrapped.current_step, each.unwrapped.current_state
                actions = {name: masks.own(at, place[0])[place[1]].argmax() for at, name in enumerate(each.agents)}
                yield list(each.step(actions)[1].values())

    envs = drmg.make_vec(game, 8)
    envs.attack(uniform, [0, 1, None, None] * 2)
    envs.reset(0)
    for _ in range(6):
        yield envs.step(envs.action_masks().argmax(axis=2))[1]


def trained():
    for name, ball in (
        ("Ronavi", "kl:0.1"),
        ("Challenger", "chi2:0.3"),
        ("PosteriorSampling", "tv:0.2"),
        ("VLearning", "contamination:0.1"),
    ):
        for concept in ("ce",) if name == "VLearning" else ("cce", "nash"):
            env = drmg.make(
                "drmg/RandomGame-v0", agents=2 + (concept == "nash"), actions=2, states=3, horizon=2, uncertainty=ball
            )
            learner = getattr(drmg.learners, name)(env.game_spec, equilibrium=concept, seed=0)
            run = drmg.train(learner, env, 60, seed=0, progress=False)
            yield from (run.gaps, run.returns, run.policy.joint, np.nan_to_num(run.certificate))


def numbers():
    return np.concatenate([np.ravel(each) for each in (*planned(), *played())]).tolist()


def in_new_process(code, **settings):
    start = "from tests.test_without_jit import *; "
    options = {"env": os.environ | settings, "cwd": Path(__file__).parents[1], "text": True}
    return json.loads(subprocess.check_output([sys.executable, "-W", "error", "-c", start + code], **options))


def training_numbers():
    return np.concatenate([np.ravel(each) for each in trained()]).tolist()


@pytest.fixture
def compiling_at_once(monkeypatch):
    monkeypatch.setattr(jit, "PYTHON_SECONDS", 0)


def test_python_gives_the_numbers_of_the_compiled_code(compiling_at_once):
    found = in_new_process("print(numbers())", NUMBA_DISABLE_JIT="1")
    np.testing.assert_allclose(found, numbers(), atol=1e-9, equal_nan=False)


def test_seeded_training_gives_the_same_bits_with_an_empty_cache(compiling_at_once, tmp_path):
    found = in_new_process("jit.PYTHON_SECONDS = 1e6; print(training_numbers())", NUMBA_CACHE_DIR=str(tmp_path))
    assert found == training_numbers()
    assert [each.name.split("-")[0] for each in tmp_path.rglob("*.nbi")] == ["confidence._update_sets"]


def test_a_first_small_solve_compiles_nothing_and_gives_the_same_bits(compiling_at_once, tmp_path):
    solved = "drmg.solve(drmg.make('drmg/FailState-v2', uncertainty='kl:0.1', horizon=3).game, 'ce').values.tolist()"
    assert in_new_process(f"jit.PYTHON_SECONDS = 1e6; print({solved})", NUMBA_CACHE_DIR=str(tmp_path)) == eval(solved)
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_game_that_a_pure_equilibrium_settles_compiles_no_simplex(tmp_path):
    dilemma = "drmg.solve_matrix_game([[[3, 0], [4, 1]], [[3, 4], [0, 1]]], 'nash').tolist()"
    found = in_new_process(f"jit.PYTHON_SECONDS = 0; print({dilemma})", NUMBA_CACHE_DIR=str(tmp_path))
    assert found == [[0, 0], [0, 1]]
    assert [each.name.split("-")[0] for each in tmp_path.rglob("scan_and_pivot*.nbi")] == ["scan_and_pivot._scan"]


@jit.inner
def add_inverse(totals, number):
    totals[0] += 1 / number


@pytest.mark.parametrize(("count", "first", "expected"), [(3, 1, 11 / 6), (3, -1, np.inf), (10**8, 1, 18.9978964)])
def test_a_call_that_python_cannot_finish_starts_again_compiled(count, first, expected, monkeypatch):
    monkeypatch.setattr(jit, "is_cached", lambda _: False)
    monkeypatch.setattr(jit, "PYTHON_SECONDS", 1)

    @jit.compiled
    def harmonic(totals, first, count):
        totals[1] += 1
        for number in range(first, first + count):
            add_inverse(totals, number)

    harmonic(totals := np.zeros(2), first, count)  # the last is log(10**8) plus Euler's constant
    assert totals == pytest.approx([expected, 1])
    assert bool(harmonic.signatures) == (expected > 2)

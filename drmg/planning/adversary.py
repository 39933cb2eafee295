"""One agent's worst kernel against a policy: whole, by step, or a row at a time as play reaches the rows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from drmg.bellman.backup import Scratch, look_ahead, new_scratch
from drmg.bellman.floor import worst_places
from drmg.bellman.induction import backward
from drmg.bellman.model import Model, blocks_of, model_of, row_of
from drmg.bellman.stationary import Stationary
from drmg.bellman.values import policy_backup
from drmg.bellman.worst_row import Layer, fill_layer, write_worst
from drmg.equilibria.concepts import Deviation
from drmg.game import Game, Policy
from drmg.game.game import check_game
from drmg.game.layout import row_number
from drmg.game.policy import matched_policy
from drmg.game.reach import ENDED
from drmg.game.rows import Rows
from drmg.planning.kernels import check_kernel_size, from_layers, nominal_layer
from drmg.support import checks
from drmg.support.arrays import BoolArray, FloatArray, IntArray
from drmg.support.jit import announce_compiling, inner, typed_once


def worst_kernel(game: Game, policy: Policy, agent: str | int = "player_0") -> Game:
    """The kernel in one agent's set under which `policy` serves that agent worst, from every step and state.

    It is a game of radius 0, in which that agent's plain values are its robust values in `game`. Mass that leaves the
    support pays everyone as the agent's lowest-paying outcome of the row does. An endless game's is stationary.

    Args:
        game: The nominal game.
        policy: Of shape `(H, S, *A)`.
        agent: The attacked agent, by name or number.
    """
    check_kernel_size(check_game(game), game.num_steps)
    return Adversary(game, policy, agent).kernel


class Moves(NamedTuple):
    """What is played in each of N places."""

    step: IntArray
    state: IntArray
    joint_action: IntArray


class Draws(NamedTuple):
    """What comes of N moves."""

    paid_as: IntArray  # the outcome of the nominal rows whose rewards are paid
    next_state: IntArray
    ends: BoolArray


class _Worst(NamedTuple):
    """The worst rows so far, by step; an endless game has one. Memory is only reserved until a row is written."""

    agent: int
    later: FloatArray  # (H, S) the agent's values after each step
    lowest: FloatArray  # (H,)
    destination: IntArray  # (H,) of mass that leaves the support
    known: BoolArray  # (H, S * A)
    layers: Layer  # with an axis for the step in front


class Adversary:
    """One agent's worst kernel against a policy. Making one costs that agent's values alone."""

    def __init__(self, game: Game, policy: Policy, agent: str | int) -> None:
        self.game, self.agent = game, game.agent_number(agent)
        with announce_compiling():
            self._later = _later_values(game, self._model, matched_policy(policy, game).flat, self.agent)
            places = [worst_places(game.reach, step, later[None]) for step, later in enumerate(self._later)]
        self._lowest, self._destination = map(np.concatenate, zip(*places, strict=True))

    @cached_property
    def kernel(self) -> Game:
        """The whole kernel, as a game of radius 0."""
        game = self.game
        check_kernel_size(game, game.num_steps)
        return from_layers(game, list(map(self.layer, range(game.num_steps))), game.horizon is None)

    def layer(self, step: int) -> Layer:
        """One step of the kernel."""
        layer = nominal_layer(self.game, step)
        with announce_compiling():
            fill_layer(self._model, self.agent, step, self._later[step], layer)
        return layer

    def draw(self, chosen: IntArray, moves: Moves, uniforms: FloatArray, draws: Draws) -> None:
        """Write the `draws` of the `chosen` moves, which must be legal, at the quantiles `uniforms`."""
        _draw(self._model, self._worst, chosen, moves, uniforms, draws)

    def row(self, step: int, state: int, joint_action: int) -> Rows:
        """The outcomes of one legal row of `kernel`, in their order there."""
        nominal, room = self.game.rows, self._model.longest_row + 1
        probability, draws = (
            np.empty(room),
            Draws(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, bool)),
        )
        count = _list_row(self._model, self._worst, step, state, joint_action, probability, draws)
        paid_as, next_state, ends = draws.paid_as[:count], draws.next_state[:count], draws.ends[:count]
        order = np.lexsort((*nominal.rewards[paid_as].T[::-1], ends, next_state))
        rewards = nominal.rewards[paid_as[order]]
        return Rows(np.array([0, count]), probability[order], next_state[order].astype(np.int32), rewards, ends[order])

    @cached_property
    def _model(self) -> Model:
        return model_of(self.game)

    @cached_property
    def _worst(self) -> _Worst:
        game, later = self.game, self._later
        width = int(np.diff(game.rows.start[:: game.layout.rows_per_layer]).max())
        checks.table_size("an adversary of this game (steps x outcomes)", game.num_steps, width)
        outcomes, rows = (len(later), width), (len(later), game.layout.rows_per_layer)
        places = np.empty(rows, np.int64), np.empty(rows, np.int64)
        layers = Layer(np.empty(outcomes), np.empty(outcomes, np.int64), np.empty(rows), *places)
        return _Worst(self.agent, later, self._lowest, self._destination, np.zeros(rows, bool), layers)

    def __getstate__(self) -> dict[str, Any]:
        # A model holds addresses of this process, and the rest is quicker to make again than to copy.
        return {name: value for name, value in vars(self).items() if name not in ("_model", "_worst", "kernel")}


def _later_values(game: Game, model: Model, joint: FloatArray, agent: int) -> FloatArray:
    """One agent's robust values after each step. joint: (H, S, A) -> (H, S)."""
    if game.horizon is None:
        return Stationary(game, agent, model).values(joint[0])[None]
    blocks, deviation = blocks_of(model), Deviation.COARSE  # any will do, since nobody deviates

    def one_step(step: int, later: FloatArray) -> FloatArray:
        return policy_backup(model, blocks, step, joint[step], deviation, later, agent)

    return backward(one_step, game.horizon, (1, 1, game.num_states))[0, 0, 1:]


@typed_once
def _draw(model: Model, worst: _Worst, chosen: IntArray, moves: Moves, uniforms: FloatArray, draws: Draws) -> None:
    scratch, done = new_scratch(model), np.int64(0)
    while done < len(chosen):
        done = _draw_known(model, worst, chosen, done, moves, uniforms, draws)
        if done < len(chosen):
            step, row = _place(model, worst, moves, chosen[done])
            _find_row(model, worst, np.int64(step), np.int64(row), scratch)


@inner(forceinline=True)
def _place(model: Model, worst: _Worst, moves: Moves, at: Any) -> tuple[Any, Any]:
    """A move's step in `worst`, and its row within that. An unsigned index needs no test for counting from the end."""
    row = row_number(0, moves.state[at], moves.joint_action[at], model.num_states, model.num_joint_actions)
    return np.uint64(min(moves.step[at], len(worst.later) - 1)), np.uint64(row)


@inner
def _draw_known(
    model: Model, worst: _Worst, chosen: IntArray, done: int, moves: Moves, uniforms: FloatArray, draws: Draws
) -> int:
    """Go on after so many that are `done`, and return where in `chosen` the first unknown row stands."""
    may_split = model.balls.leaves_support[worst.agent] or model.balls.sees_rows[worst.agent]
    for place in range(done, len(chosen)):
        at = np.uint64(chosen[np.uint64(place)])
        step, row = _place(model, worst, moves, at)
        if not worst.known[step, row]:
            return place
        first, count, offset = _outcomes(model, step, row)
        pieces = count + (may_split and worst.layers.moved[step, row] > 0)
        index = quantile(worst.layers.probability[step], first, pieces, uniforms[at])
        _write_piece(model, worst, step, row, offset, first + index if index < count else -1, draws, at)
    return len(chosen)


@inner(forceinline=True)
def _outcomes(model: Model, step: Any, row: Any) -> tuple[int, int, int]:
    """A row's first outcome within its step's, how many it has, and where those of the step start."""
    start, first_row = model.rows.start, np.uint64(row_of(model, step, 0, 0))
    first, stop = start[first_row + np.uint64(row)], start[first_row + np.uint64(row) + np.uint64(1)]
    return first - start[first_row], stop - first, start[first_row]


@inner(forceinline=True)
def quantile(probability: FloatArray, first: int, count: int, uniform: float) -> int:
    """Which of `count` outcomes, from `first` on, lies at `uniform`. The last one's probability is not read."""
    index, total = 0, 0.0
    for earlier in range(first, first + count - 1):
        total += probability[np.uint64(earlier)]
        index += total <= uniform  # counting, since a branch here could not be predicted
    return index


@typed_once
def _list_row(
    model: Model, worst: _Worst, step: int, state: int, joint_action: int, probability: FloatArray, draws: Draws
) -> int:
    """Write the outcomes of positive probability, and return how many there are."""
    row = row_number(0, state, joint_action, model.num_states, model.num_joint_actions)
    _find_row(model, worst, step, row, new_scratch(model))
    (first, count, offset), listed = _outcomes(model, step, row), 0
    for index in range(count + 1):
        mass = worst.layers.probability[step, first + index] if index < count else worst.layers.moved[step, row]
        if mass > 0:
            probability[listed] = mass
            _write_piece(model, worst, step, row, offset, first + index if index < count else -1, draws, listed)
            listed += 1
    return listed


@inner
def _find_row(model: Model, worst: _Worst, step: int, row: int, scratch: Scratch) -> None:
    layers, later, place = worst.layers, worst.later[step], (worst.lowest[step], worst.destination[step])
    if model.balls.sees_rows[worst.agent]:
        look_ahead(model, step, worst.agent, later, scratch)
    own = layers.probability[step], layers.next_state[step], layers.moved[step], layers.destination[step]
    write_worst(model, worst.agent, step, row, later, place, scratch, Layer(*own, layers.paid_as[step]))
    worst.known[step, row] = True


@inner(forceinline=True)
def _write_piece(
    model: Model, worst: _Worst, step: Any, row: Any, offset: int, piece: int, draws: Draws, at: Any
) -> None:
    """The piece of that place among a step's outcomes; or with -1, the last of the `row`."""
    rows, layers, outcome = model.rows, worst.layers, np.uint64(offset + piece)
    if piece >= 0 and not model.balls.sees_rows[worst.agent]:
        draws.next_state[at], draws.ends[at] = rows.next_state[outcome], rows.ends[outcome]
    else:
        state = layers.next_state[step, piece] if piece >= 0 else layers.destination[step, row]
        outcome = outcome if piece >= 0 else np.uint64(layers.paid_as[step, row])
        draws.next_state[at] = rows.next_state[outcome] if state == ENDED else state
        draws.ends[at] = state == ENDED or model.terminal[state]
    draws.paid_as[at] = outcome

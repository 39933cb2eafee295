"""Writes the log that `drmg.certify` reads, while any trainer runs."""

import hashlib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from drmg.game import GameSpec
from drmg.game.foreign import ONLY_AGENT, attribute, shifted_steps
from drmg.game.reading import how_it_ends, state_of
from drmg.support.storage import PathLike
from drmg.wrappers.steering import GymnasiumForm, ParallelForm


class _Journal:
    """Appends a line per step. Copies share the file, and so keep the order in which their steps happened.

    A *stream* is the episodes since the env was seeded. Two streams of one seed would count the same draws twice.
    """

    def __init__(self, env: Any, path: PathLike, spec: GameSpec | None) -> None:
        if attribute(env, "kernel") is not None:
            raise ValueError(_NOT_NOMINAL)
        self._spec, self._path = spec or GameSpec.from_env(env), Path(path).absolute()
        numbered = [f"{name}_{agent}" for name in ("action", "reward") for agent in range(self._spec.num_agents)]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._write(["stream", "episode", "step", "state", *numbered, "next_state", "terminated"], mode="x")
        self._stream, self._recorded = "", set[str]()
        self._episode, self._step, self._state = 0, self._spec.horizon, 0
        self._shifted_steps = shifted_steps(env)

    def seed(self, env: Any, seed: int | None) -> None:
        self._shifted_steps = shifted_steps(env)
        if seed is None and self._stream:
            return
        stream = _unseeded_stream(env) if seed is None else f"seed-{seed}"
        if stream in self._recorded:
            raise ValueError(
                f"episodes of seed {seed} are in {self._path} already; a replay would void its certificates"
            )
        self._stream, self._episode = stream, 0

    def start(self, observations: Mapping[Any, Any]) -> None:
        self._step, self._state = 0, state_of(self._spec, observations)

    def record(self, env: Any, actions: Mapping[Any, Any], result: tuple[Any, ...]) -> None:
        if shifted_steps(env) != self._shifted_steps:
            raise ValueError(_NOT_NOMINAL)
        spec, (observations, rewards, terminations, truncations) = self._spec, result
        if self._step == spec.horizon:  # the env goes on where the spec's episode is over
            return
        terminated, over = how_it_ends(terminations, truncations)
        self._episode += self._step == 0
        self._recorded.add(self._stream)
        state = self._state if terminated else state_of(spec, observations)
        played = [int(actions[agent]) for agent in spec.agents] + [float(rewards[agent]) for agent in spec.agents]
        self._write([self._stream, self._episode, self._step, self._state, *played, state, int(terminated)])
        self._step, self._state = spec.horizon if over else self._step + 1, state

    def _write(self, cells: list[Any], mode: str = "a") -> None:
        with self._path.open(mode + "b", buffering=0) as file:
            file.write((",".join(map(str, cells)) + "\n").encode())


def _unseeded_stream(env: Any) -> str:
    """Copies of an env that already has a generator play the same draws, so they must get the same name."""
    random = getattr(env.unwrapped, "np_random", None)
    if not isinstance(random, np.random.Generator):
        return f"unseeded-{uuid.uuid4().hex[:12]}"
    return f"unseeded-{hashlib.sha256(repr(random.bit_generator.state).encode()).hexdigest()[:12]}"


_NOT_NOMINAL = "a log must come from the nominal kernel, so a Recorder cannot be combined with a kernel wrapper"


class GymRecorder(GymnasiumForm):
    """What `Recorder` makes of a Gymnasium env, which is a game of one agent."""

    def __init__(self, env: Any, path: PathLike, spec: GameSpec | None = None) -> None:
        super().__init__(env, path=path, spec=spec)
        self._journal = _Journal(env, path, spec)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode."""
        self._journal.seed(self.env, seed)
        observation, info = self.env.reset(seed=seed, options=options)
        self._journal.start({ONLY_AGENT: observation})
        return observation, info

    def step(self, action: Any) -> Any:
        """Step the env, and append a line."""
        result = self.env.step(action)
        self._journal.record(self.env, {ONLY_AGENT: action}, tuple({ONLY_AGENT: part} for part in result[:4]))
        return result


class Recorder(ParallelForm):
    """Appends every transition to a CSV file for `drmg.certify`. Put it right around the env, within other wrappers.

    Each line is written at once, so a killed trainer loses nothing, and the copies that a vector env makes all write to
    the same file. Seed each copy differently and only once: `certify` refuses replayed draws.

    Args:
        env: A `ParallelEnv` or a Gymnasium env.
        path: The file, which must not exist yet.
        spec: Says how to read the state, and where the horizon is; by default `GameSpec.from_env(env)`.
    """

    gymnasium_form = GymRecorder

    def __init__(self, env: Any, path: PathLike, spec: GameSpec | None = None) -> None:
        super().__init__(env)
        self._journal = _Journal(env, path, spec)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode."""
        self._journal.seed(self.env, seed)
        observations, infos = self.env.reset(seed=seed, options=options)
        self._journal.start(observations)
        return observations, infos

    def step(self, actions: Any) -> Any:
        """Step the env, and append a line."""
        result = self.env.step(actions)
        self._journal.record(self.env, actions, result[:4])
        return result

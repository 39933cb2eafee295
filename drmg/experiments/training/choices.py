"""The game and the learner of a run, each with the settings that identify it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from drmg.experiments.named_games import default_equilibrium, name_of, observation_of, open_with_defaults
from drmg.experiments.training.behaviour import read_behaviour
from drmg.experiments.training.settings import as_json, digest, flatten, game_key, like_defaults
from drmg.game import Game
from drmg.learners.own import OwnCode
from drmg.learners.registry import LEARNERS, fill_options, learner_options
from drmg.methods import GENERATIVE, OFFLINE
from drmg.support import checks
from drmg.support.storage import Record
from drmg.uncertainty import UncertaintySet
from drmg.uncertainty.parsing import as_sets

MAX_SAMPLES = 10**15


@dataclass(frozen=True)
class GameChoice:
    """A game, and as `settings` its id, its options with their defaults, and checksums of its content and names."""

    settings: Record
    game: Game = field(repr=False)
    default_equilibrium: str
    observation: str

    @classmethod
    def open(cls, source: Any, options: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Build the game. Paths and modules start at `folder`."""
        env, defaults = open_with_defaults(source, options, folder)
        # A run needs neither the board nor the origin, whose functions might not reach another machine.
        game, observation = env.game.with_board(None).with_origin(None), observation_of(env)
        filled = like_defaults(defaults | dict(options), defaults) | {"uncertainty": sets_text(game.uncertainty)}
        filled |= {} if observation == "one-hot" else {"observation": observation}
        checksum, names = game_digests(game)
        settings = {"id": name_of(source), "options": as_json(filled), "checksum": checksum, "names_checksum": names}
        return cls(settings, game, default_equilibrium(env), observation)

    @property
    def key(self) -> str:
        """Equal only for equal games."""
        return game_key(flatten({"game": self.settings}))


def game_digests(game: Game) -> tuple[str, str]:
    """Checksums of all that a game's values depend on, and of its names."""
    content: list[Any] = [game.checksum(), game.uncertainty]
    names: list[Any] = [game.state_names, game.action_names]
    # What a game lacks is left out, so that stored runs keep their keys.
    if game.possible_states:
        content.append(game.possible_states)
    if game.agent_names:
        names.append(game.agent_names)
    return digest(content), digest(names)


def sets_text(uncertainty: Sequence[UncertaintySet]) -> str:
    """Sets, as the command line takes them."""
    sets = [str(each) for each in uncertainty]
    return sets[0] if len(set(sets)) == 1 else ",".join(sets)


def planned_settings(plans_with: Any) -> Record:
    """The settings that stand for the sets that a learner is told. Their number is checked against each game."""
    if plans_with is None:
        return {}
    listed = plans_with.split(",") if isinstance(plans_with, str) else plans_with
    sets = as_sets(listed, len(listed) if isinstance(listed, list | tuple) and listed else 1)
    return {"plans_with": sets_text(sets), "plans_with_checksum": digest(sets)}


@dataclass(frozen=True)
class LearnerChoice:
    """A learner or a method, and as `settings` its name, its options with defaults, and checksums of a user's code."""

    settings: Record
    options: dict[str, Any]
    code: OwnCode | None = None
    data: Literal["online", "generative", "offline"] = "online"

    @classmethod
    def open(
        cls, source: Any, options: Mapping[str, Any], folder: Path = Path(), find: Callable[..., OwnCode] = OwnCode
    ) -> Self:
        """Find the learner, a user's own by `find`, and check the names of its options."""
        source, options = next((name for name, kind in LEARNERS.items() if kind is source), source), dict(options)
        if isinstance(source, type) or (isinstance(source, str) and ":" in source):
            code = find(source, folder)
            checksums = {"checksum": code.checksum, "imports_checksum": code.imports_checksum}
            return cls(_settings(code.name, code.load(), options) | checksums, options, code)
        if not isinstance(source, str):
            raise ValueError(f"a learner is a name or a class, since each run makes a new one, not {source!r}")
        name = checks.choice("learner", source, [*LEARNERS, *GENERATIVE, *OFFLINE, "module:Class"])
        if name in LEARNERS:
            return cls(_settings(name, LEARNERS[name], options), options)
        if name in GENERATIVE:
            if "samples" not in options:
                raise ValueError(f"{name} needs samples, the number of transitions that it may draw in all")
            samples = checks.integer("samples", options.pop("samples"), 1, MAX_SAMPLES)
            settings = _settings(name, GENERATIVE[name], options, samples=samples)
            return cls(settings, options | {"samples": samples}, data="generative")
        text, behaviour = read_behaviour(options.pop("behaviour", "uniform"), folder)
        settings = _settings(name, OFFLINE[name], options, behaviour=text)
        settings |= {} if behaviour is None else {"checksum": digest([behaviour.joint, behaviour.names])}
        return cls(settings, options | {"behaviour": behaviour}, data="offline")


def _settings(name: str, kind: Any, options: dict[str, Any], **data: Any) -> Record:
    filled = like_defaults(fill_options(kind, options, name), learner_options(kind))
    # A checksum of the code covers the other defaults, which may be anything.
    stated = {key: each for key, each in filled.items() if key in options or isinstance(each, str | int | float | None)}
    return {"name": name, "options": as_json(stated | data)}

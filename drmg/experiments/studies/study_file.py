"""Reads a study, and spreads its grids into runs."""

import inspect
import itertools
import math
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drmg.envs import GameEnv
from drmg.experiments.studies.labels import Name, checked_label, told_apart
from drmg.experiments.training.choices import GameChoice, LearnerChoice, game_digests, planned_settings
from drmg.experiments.training.job import Job
from drmg.experiments.training.settings import OPTIONAL, digest
from drmg.game import Game, Policy
from drmg.game.policy import matched_policy
from drmg.learners.own import OwnCode, describe
from drmg.planning import evaluate
from drmg.support import checks
from drmg.support.decoding import decode
from drmg.support.storage import PathLike, Record

MAX_RUNS = 100_000
#: Settings of the study that one learner may replace, and those that apply to each kind of learner.
_OF_A_RUN = ("episodes", *OPTIONAL)
_KNOWN_TO = {"online": _OF_A_RUN, "offline": ("episodes", "plans_with"), "generative": ("plans_with",)}
#: The keys of a game's table that do not change the game.
_OF_A_GAME = ("equilibrium", "scored_on")
_KEYS = ("seeds", "equilibrium", *_OF_A_RUN, "games", "learners")
_NESTING = "a list is a grid, so a value that is itself a list goes in double brackets, as in secret = [[0, 2]]"


@dataclass(frozen=True)
class Entry:
    """One run of a study, with the labels that tell its game and its learner from the study's others."""

    game: str
    learner: str
    job: Job
    place: str
    scored_on: dict[str, GameChoice]


class _Game(NamedTuple):
    label: str
    choice: GameChoice
    concepts: Sequence[str] | None
    scored_on: dict[str, GameChoice]


class _Learner(NamedTuple):
    label: str
    choice: LearnerChoice
    concepts: Sequence[str] | None
    run: Record
    place: str


def read_study(study: PathLike | Mapping[str, Any]) -> list[Entry]:
    """Every run of a study, by game, then learner, then seed. Paths start at the study file's folder."""
    if isinstance(study, Mapping):
        return _entries(study, Path())
    if not isinstance(study, str | os.PathLike):
        raise ValueError(f"a study is the path of a TOML file or a dict, not {study!r}")
    text = decode(Path(study).read_bytes(), study)
    with _at(str(study)):
        return _entries(tomllib.loads(text), Path(study).parent)


def rehearse(entries: Sequence[Entry], sent: bool) -> None:
    """Make each learner once and score one policy. That finds bad values, and compiles before any worker would.

    If the runs are to be `sent` to other processes, a user's code is packed first, as it was imported.
    """
    for entry in entries:
        if sent and entry.job.learner.code:
            with _at(entry.place):
                entry.job.learner.code.pack()
    scored = set()
    for entry in {digest(each.job.settings | {"seed": 0}): each for each in entries}.values():
        job = entry.job
        with _at(f"{entry.place} on {entry.game}"):
            _start(job)
            if (key := (job.game.settings["checksum"], job.equilibrium)) not in scored:
                scored.add(key)
                evaluate(job.game.game, Policy.uniform(job.game.game), job.equilibrium)


def _start(job: Job) -> None:
    if job.learner.data != "online":
        job.rehearse_method()
        return
    try:
        started = job.start()
    except Exception as error:
        if job.learner.code is None:
            raise
        raise ValueError(describe(error)) from error
    if job.until is not None:
        job.trainer(started)


def _entries(study: Mapping[str, Any], folder: Path) -> list[Entry]:
    for key in study:
        checks.choice("key", key, _KEYS)
    seeds = study.get("seeds", [0])
    if not isinstance(seeds, list | tuple | range | np.ndarray) or not len(seeds):
        raise ValueError(f"seeds must be a list such as [0, 1, 2], not {seeds!r}")
    shared = {key: _grid(key, study[key]) for key in _OF_A_RUN if key in study}
    concepts = _grid("equilibrium", study["equilibrium"]) if "equilibrium" in study else None
    game_tables, learner_tables = _tables(study, "games", "id"), _tables(study, "learners", "name")
    sizes = [_size({key: each[key] for key in each if key != "scored_on"}) for each in game_tables.values()]
    above = shared | ({"equilibrium": concepts} if concepts else {})
    count = len(seeds) * sum(sizes) * sum(_size(above | each) for each in learner_tables.values())
    if count > MAX_RUNS:
        raise ValueError(f"the study has {count:,} runs; the limit is {MAX_RUNS:,}")

    learners, games = _learners(learner_tables, shared, folder), _games(game_tables, folder)
    entries: dict[tuple[str, str, str], Entry] = {}
    for game, learner in itertools.product(games, learners):
        chosen = learner.concepts or game.concepts or concepts or [game.choice.default_equilibrium]
        for concept, seed in itertools.product(chosen, seeds):
            with _at(f"{learner.place} on {game.label}"):
                job = Job(game.choice, learner.choice, concept, seed=seed, **learner.run)
                for other in game.scored_on.values() if job.equilibrium == "team" and seed == seeds[0] else ():
                    other.game.check_team()
            # A run that two grids share, or a seed listed twice, must not count twice in a mean.
            same = game.label, learner.label, job.name
            others = entries[same].scored_on | game.scored_on if same in entries else game.scored_on
            entries[same] = Entry(game.label, learner.label, job, learner.place, others)
    return list(entries.values())


def _tables(study: Mapping[str, Any], key: str, required: str) -> dict[str, Record]:
    """Each table of `[[key]]` by its place, with every value as a grid."""
    given = study.get(key)
    if not isinstance(given, list | tuple) or not given or not all(isinstance(each, Mapping) for each in given):
        raise ValueError(f"a study needs at least one [[{key}]] table, in double brackets; {key} is {given!r}")
    tables = {}
    for number, table in enumerate(given, 1):
        with _at(place := f"[[{key}]] {number}"):
            for name in set(table) & {"seed", "seeds"}:
                raise ValueError(f"{name} belongs to the whole study: write seeds = [...] above the first table")
            tables[place] = {name: _grid(name, value) for name, value in table.items()}
            if required not in table:
                raise ValueError(f"{required} is missing; the keys are {', '.join(map(str, table)) or 'none'}")
    return tables


def _grid(name: str, value: Any) -> Sequence[Any]:
    values = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(values, list | range):
        return [values]
    if not values:
        raise ValueError(f"{name} is an empty list, which leaves nothing to run")
    # Elsewhere a list that was meant as one value is refused by the game, but one terminal state is valid.
    if name == "terminal" and len(values) > 1 and not all(isinstance(each, list | tuple) for each in values):
        raise ValueError(f"write terminal = [{values}]: {_NESTING}")
    return values


def _size(table: Record) -> int:
    return math.prod(map(len, table.values()))


def _combinations(table: Record) -> Iterator[Record]:
    return (dict(zip(table, values, strict=True)) for values in itertools.product(*table.values()))


def _games(tables: dict[str, Record], folder: Path) -> list[_Game]:
    games, names, other_names = [], [], []
    for place, table in tables.items():
        listed = [name for name in ("secret", "initial") if len(table.get(name, ())) > 1]
        for options in _combinations({key: table[key] for key in table if key not in _OF_A_GAME}):
            with _at(place, hint=dict.fromkeys(listed, _NESTING)):
                game, name = _open_game(options, tuple(table), folder)
                others, theirs = _other_games(game, options, table.get("scored_on", ()), folder)
            games.append((game, table.get("equilibrium"), others))
            names.append(name)
            other_names.append(theirs)
    labelled = zip(told_apart([names])[0], games, told_apart(other_names), strict=True)
    return [
        _Game(label, game, concepts, dict(zip(labels, others, strict=True)))
        for label, (game, concepts, others), labels in labelled
    ]


def _open_game(options: Record, stated: tuple[str, ...], folder: Path) -> tuple[GameChoice, Name]:
    game = GameChoice.open(options["id"], {key: options[key] for key in options if key not in ("id", "label")}, folder)
    id = game.settings["id"]
    label = checked_label(options.get("label"), id.removeprefix("drmg/"))
    return game, Name(label, {"id": id} | game.settings["options"], stated, game.key, (id, _unsaid(options["id"])))


def _unsaid(source: Any) -> str:
    """What tells a game's source from others of the same name."""
    if isinstance(source, Game | GameEnv):
        return digest(game_digests(source.game if isinstance(source, GameEnv) else source))
    # A partial shows its function's address and its arguments, so two equal ones agree.
    return repr(source) if isinstance(source, str | partial) or inspect.ismethod(source) else str(id(source))


def _other_games(
    game: GameChoice, options: Record, tables: Sequence[Any], folder: Path
) -> tuple[list[GameChoice], list[Name]]:
    """The games of `scored_on`. A table changes the game's own options, unless it has an id of its own."""
    others, names = [], []
    with _at("scored_on"):
        for table in tables:
            if not isinstance(table, Mapping):
                raise ValueError(f"it must be a table of options, such as {{ horizon = [5, 10] }}, not {table!r}")
            grids = {name: _grid(name, value) for name, value in table.items()}
            if _size(grids) > MAX_RUNS:
                raise ValueError(f"it has {_size(grids):,} games; the limit is {MAX_RUNS:,}")
            for changes in _combinations(grids):
                other, name = _open_game(changes if "id" in changes else options | changes, tuple(table), folder)
                matched_policy(Policy.uniform(game.game), other.game)
                others.append(other)
                names.append(name if "id" in changes else name._replace(source=("", "")))
    return others, names


def _learners(tables: dict[str, Record], shared: Record, folder: Path) -> list[_Learner]:
    learners, names, find = [], [], cache(OwnCode)
    for place, table in tables.items():
        for options in _combinations({key: table[key] for key in table if key != "equilibrium"}):
            with _at(place):
                source, label = options.pop("name"), options.pop("label", None)
                stated = {key: options.pop(key) for key in _OF_A_RUN if key in options}
                learner = LearnerChoice.open(source, options, folder, find)
                name = learner.settings["name"]
                unsaid = [learner.settings.get(key) for key in ("checksum", "imports_checksum")]
                made_from = f"{name} {learner.settings['options'].get('behaviour')}", digest(unsaid)
                for run in _runs(learner, stated, shared):
                    shown = run | planned_settings(run["plans_with"])
                    content = digest([learner.settings, shown])
                    shown.pop("plans_with_checksum", None)
                    settings = {"name": name} | shown | learner.settings["options"]
                    names.append(Name(checked_label(label, name), settings, tuple(shared | table), content, made_from))
                    learners.append((learner, table.get("equilibrium"), run, place))
    return [_Learner(label, *rest) for label, rest in zip(told_apart([names])[0], learners, strict=True)]


def _runs(learner: LearnerChoice, stated: Record, shared: Record) -> Iterator[Record]:
    """The settings of its runs. Of those above the first table, it takes the ones that mean something to it."""
    name, known = learner.settings["name"], _KNOWN_TO[learner.data]
    for key in stated.keys() - set(known):
        raise ValueError(f"{name} is {learner.data}, so it has no {key}")
    if "episodes" in known and "episodes" not in shared | stated:
        raise ValueError("episodes is missing, here or above the first table")
    for inherited in _combinations({key: shared[key] for key in known if key in shared and key not in stated}):
        yield {"episodes": 0} | OPTIONAL | inherited | stated


@contextmanager
def _at(place: str, hint: Mapping[str, str] | None = None) -> Iterator[None]:
    """Start the message of bad input with its place, and end it with the hint for a word that it holds."""
    try:
        yield
    except ValueError as error:
        hints = {text for word, text in (hint or {}).items() if word in str(error)}
        raise ValueError("; ".join([f"{place}: {error}", *hints])) from error

"""The `drmg` command. It parses and prints; the work is done below it."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tyro

import drmg
from drmg.cli.games import Evaluate, List, Solve
from drmg.cli.options import parse_options
from drmg.cli.train import Train


class Command(Protocol):
    def run(self, options: dict[str, Any]) -> None:
        """Do the work. `options` are the arguments that the command does not know, which belong to the game."""


COMMANDS: dict[str, Callable[..., Command]] = {"list": List, "train": Train, "solve": Solve, "evaluate": Evaluate}

DESCRIPTION = """Distributionally robust Markov games: solve them, score policies exactly, and learn with certificates.

Example: drmg train drmg/FailState-v0 --episodes 100000
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code: 2 for bad input, 130 for Ctrl-C."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments == ["--version"]:
        print(drmg.__version__)
        return 0
    try:
        known, options = parse_options(arguments, COMMANDS)
        command = tyro.extras.subcommand_cli_from_dict(
            COMMANDS, prog="drmg", description=DESCRIPTION, args=known, config=(tyro.conf.FlagCreatePairsOff,)
        )
        command.run(options)
    except (ValueError, OSError, ImportError) as error:
        print("drmg:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("drmg: interrupted", file=sys.stderr)
        return 130
    return 0

"""Random streams that stay unrelated when users give everything the same seed."""

from enum import IntEnum

import numpy as np

from drmg.support import checks


class Stream(IntEnum):
    """Who draws. The numbers are part of every seeded result, so they never change."""

    GAME = 1
    ENV = 2
    WRAPPER = 3
    LEARNER = 4
    OTHERS = 5  # the seats that a Gymnasium view plays itself
    SIMULATOR = 6


def generator(seed: int | None, stream: Stream) -> np.random.Generator:
    """The generator of one stream; a seed of None takes entropy from the system."""
    entropy = None if seed is None else checks.integer("seed", seed)
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(0x64726D67, int(stream))))


def game_generator(game_seed: int) -> np.random.RandomState:
    """What games are drawn from. Only `RandomState` promises the same draws in every NumPy release."""
    return np.random.RandomState(generator(checks.integer("game_seed", game_seed), Stream.GAME).bit_generator)


def fresh_seed(seed: int, episodes_played: int) -> int:
    """`seed` itself before any play, and afterwards one that does not replay its draws."""
    seed = checks.integer("seed", seed)
    return int(np.random.SeedSequence([seed, episodes_played]).generate_state(1)[0]) if episodes_played else seed

"""Tracks where a learner has played, and so whether its certificates speak of the game that is scored."""

from typing import Any

from drmg.envs import SeatView
from drmg.equilibria.concepts import Equilibrium
from drmg.experiments.training.play_check import PlayCheck
from drmg.game import Game
from drmg.game.foreign import shifted_steps, under_kernel_wrapper
from drmg.planning.facts import untrue_fact

#: In place of a game's checksum, once a learner has played in more than one.
_MIXED = "mixed"


class Provenance:
    """Compares what the learner has played and assumes with the `scored` game and `equilibrium`."""

    def __init__(self, learner: Any, env: Any, scored: Game | None, equilibrium: str) -> None:
        self._learner, self._env, self._scored = learner, env, scored
        self._shifted_steps, own = shifted_steps(env), game_of(env)
        played = None if scored is None else (own or scored).checksum()
        self._same_game = scored is None or scored is own or scored.checksum() == played
        if isinstance(bare := getattr(env, "unwrapped", None), SeatView):
            played = bare.checksum()
        source, earlier = _MIXED if under_kernel_wrapper(env) else played, getattr(learner, "played_game", None)
        self._source = _MIXED if earlier and source and earlier != source else source or earlier
        self._difference = self._first_difference(equilibrium)

    @property
    def mismatch(self) -> str:
        """Why the learner's certificates do not bound the scored gaps; empty if they do."""
        if self._source == _MIXED:
            return "the learner has played under a kernel wrapper, or in another game"
        return self._difference

    def note_on_learner(self) -> None:
        """Call it after play, since a learner's counts outlive the run."""
        if shifted_steps(self._env) != self._shifted_steps:  # also behind a wrapper that hides a kernel wrapper
            self._source = _MIXED
        if hasattr(self._learner, "played_game"):
            self._learner.played_game = self._source

    def play_check(self) -> PlayCheck | None:
        """What to step the env through, where it is only claimed, and not known, to play the scored game."""
        env = self._env
        known = game_of(env) is not None and env is env.unwrapped
        if self._scored is None or known or not self._same_game or under_kernel_wrapper(env):
            return None
        return PlayCheck(self._scored, self._learner.spec)

    def _first_difference(self, equilibrium: str) -> str:
        if not self._same_game:
            return "the env plays another game than the one that is scored"
        own = Equilibrium.parse(getattr(self._learner, "equilibrium", "cce")).name.lower()
        if own != equilibrium:
            return f"the learner bounds the {own} gap, not the {equilibrium} gap"
        fact = "" if self._scored is None else untrue_fact(self._learner.spec, self._scored)
        return f"the learner's spec and the scored game differ in {fact}" if fact else ""


def game_of(env: Any) -> Game | None:
    """The game that one of our envs holds."""
    game = getattr(getattr(env, "unwrapped", None), "game", None)
    return game if isinstance(game, Game) else None

"""How the built-in learners save and load."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from drmg.support.storage import PathLike, Record, read_archive, write_archive


class Stored:
    """A learner whose whole state between two episodes is a record of plain values and arrays."""

    #: The name of the learner in studies and in its files.
    name: ClassVar[str]
    _step: int | None  # None between episodes

    def save(self, path: PathLike) -> None:
        """Write the learner to an `.npz` file, between episodes. Once loaded, it goes on exactly as it would have."""
        write_archive(path, self.name, self.to_record())

    @classmethod
    def load(cls, path: PathLike, state_fn: Callable[[Any], int] | None = None) -> Self:
        """Like `drmg.load`, but it can be given the spec's `state_fn`, which no file holds."""
        return read_archive(path, {cls.name: lambda record: cls.from_record(record, state_fn)})

    def to_record(self) -> Record:
        """What `save` stores."""
        raise NotImplementedError

    @classmethod
    def from_record(cls, record: Record, state_fn: Callable[[Any], int] | None = None) -> Self:
        """Rebuild what `to_record` gave."""
        raise NotImplementedError

    def _check_between_episodes(self) -> None:
        if self._step is not None:
            raise RuntimeError(f"a learner is saved between episodes, not at step {self._step} of one")

"""A step: one piece of a run's work, with its own typed input and result.

A step goes to its worker pickled, and its result comes back as JSON. Neither holds a patient row.
"""

import gc
import hashlib
import time
from typing import Any, Generic, TypeVar, get_type_hints

import psutil

from gatekeeper.core.errors import describe, is_disk_full
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.version import __version__

T = TypeVar("T")
_LARGE = 2e9  # bytes; in a smaller worker, a full collection costs more than it frees


def free_forgotten() -> None:
    """Free what no cache holds any more. Trials refer to themselves, so they do not go unasked."""
    if psutil.Process().memory_info().rss > _LARGE:
        gc.collect()


class Result(Frozen, Generic[T]):
    """A step's value, or else why it has none."""

    value: T | None = None
    error: str | None = None
    disk_full: bool = False
    seconds: float = 0


class Step(Frozen, Generic[T]):
    """Its fields are all that its value depends on."""

    def run(self) -> T:
        """Do the work. The annotation of this method gives the type of the result."""
        raise TypeError(f"{type(self).__name__} is no step by itself.")

    def is_intact(self, value: T) -> bool:
        """Whether the files that an earlier result names are still as they were written."""
        return True

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def key(self) -> str:
        """Equal for two steps exactly when one's result may stand for the other's."""
        digest = hashlib.sha256((__version__ + self.model_dump_json()).encode())
        return f"{self.name}-{digest.hexdigest()[:32]}"

    @property
    def result_type(self) -> type[Result[T]]:
        generic: Any = Result
        return generic[get_type_hints(self.run)["return"]]

    def attempt(self) -> Result[T]:
        """Run, and record any failure in the result."""
        started = time.monotonic()
        free_forgotten()
        try:
            result = self.result_type(value=self.run())
        except Exception as error:  # noqa: BLE001  (the worker's edge, where a failure is recorded)
            result = self.result_type(error=describe(error), disk_full=is_disk_full(error))
        return result.model_copy(update={"seconds": round(time.monotonic() - started, 2)})

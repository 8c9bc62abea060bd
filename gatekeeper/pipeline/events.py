"""What a run tells whoever is watching. An event holds no patient value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Stage = Literal["read", "generate", "screen", "audit", "report"]


@dataclass(frozen=True)
class Event:
    stage: Stage
    message: str
    done: int | None = None
    total: int | None = None
    level: Literal["info", "warning"] = "info"


Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a run that nobody watches."""

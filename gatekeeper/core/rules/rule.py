"""What defines a rule of the gate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from gatekeeper.core.request import Request
from gatekeeper.core.rules.remedies import Remedy

Kind = Literal["privacy", "usefulness"]
# A ceiling or floor passes only when its whole interval is on the right side of the limit. An
# alarm, which records store as "tripwire", passes unless its whole interval is above it.
Test = Literal["ceiling", "floor", "tripwire"]


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str  # of its findings, and of its limit in a policy
    kind: Kind
    test: Test
    title: str
    measure: str  # what its figure is
    met: str
    failed: str
    advice: str  # true of every file that misses it
    remedies: tuple[Remedy, ...] = ()
    unit: Literal["number", "share", "ratio", "count"] = "number"  # a count's limit is none at all
    ideal: float = 0  # what a file that leaks nothing and loses nothing would measure
    meaningful: tuple[float, float] = (0, 0.99)  # outside these, a limit is a mistake
    default_limit: float | None = None  # for policies written before the rule existed
    legal_risk: Literal["singling_out", "linkability", "inference"] | None = None
    asked_for: Callable[[Request], bool] | None = None  # only usefulness may depend on the request

"""The one place where a crash inside a measurement becomes a result."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gatekeeper.core.errors import describe, is_disk_full, is_out_of_memory
from gatekeeper.core.measurement import Finding, Status
from gatekeeper.evaluation.trial import NotApplicable

T = TypeVar("T")


@dataclass(frozen=True)
class Miss:
    status: Status
    reason: str


def attempt(work: Callable[[], T]) -> T | Miss:
    """A lack of memory or disk is the machine's fault, not the candidate's, so it is raised."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
            return work()
    except NotApplicable as reason:
        return Miss("not_applicable", str(reason))
    except Exception as error:
        if is_disk_full(error) or is_out_of_memory(error):
            raise
        return Miss("failed", describe(error))


def finding_or_miss(rule: str, measure: Callable[[], Finding]) -> Finding:
    found = attempt(measure)
    return Finding(rule=rule, **vars(found)) if isinstance(found, Miss) else found

"""The gate's rules, by the record version that they judge. A new one is a module and an entry.

A released version's list never changes, nor does a listed rule's name, kind, test or default
limit: `verify` replays each record by the rules of its own version.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pkgutil import resolve_name

from gatekeeper.core.request import Request
from gatekeeper.core.rules.rule import Rule

_VERSION_1 = (
    *("membership", "top_ranked", "outliers", "copies", "singling_out", "linkability"),
    *("inference", "rare_values", "lift_kept", "column_shapes"),
)
_VERSION_2 = (*_VERSION_1, "estimates")
BY_VERSION: dict[int, tuple[str, ...]] = {1: _VERSION_1, 2: _VERSION_2, 3: _VERSION_2}
LATEST = max(BY_VERSION)


@dataclass(frozen=True)
class RuleSet:
    version: int
    rules: tuple[Rule, ...]
    unasked: tuple[str, ...]  # left out since the request has no use for them, and not missing


def rule_named(name: str) -> Rule:
    return resolve_name(f"{__name__}.{name}:RULE")


def rule_set(version: int = LATEST, unasked: Collection[str] = ()) -> RuleSet:
    """Only a rule that depends on the request can be left out, and in version 1 none did."""
    listed = [rule_named(name) for name in BY_VERSION[version]]
    left_out = tuple(r.name for r in listed if r.name in unasked and r.asked_for and version > 1)
    return RuleSet(version, tuple(r for r in listed if r.name not in left_out), left_out)


def planned_for(request: Request) -> RuleSet:
    return rule_set(LATEST, [r.name for r in RULES if r.asked_for and not r.asked_for(request)])


EVERY_RULE = rule_set()
RULES = EVERY_RULE.rules

"""A declared analysis: the model that the recipient means to fit to the file."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, Self

from pydantic import field_validator, model_validator

from gatekeeper.core.clinical_rules import Text
from gatekeeper.core.formula import Formula, column, read_formula
from gatekeeper.core.frozen import Frozen

MOST_ANALYSES = 20


class Analysis(Frozen):
    """Declared by a `formula`, all of whose terms are validated, or by keys around one exposure."""

    kind: str  # an entry of `analyses.kinds.KINDS`
    formula: str | None = None
    outcome: Text | None = None
    time: Text | None = None  # until the event, or the end of follow-up
    event: Text | None = None
    exposure: Text | None = None
    adjust: tuple[Text, ...] = ()
    # The value of `event`, or of a logistic `outcome`, that counts. By default yes, or the higher.
    event_value: Text | None = None
    reference: Text | None = None  # the first term's level that the others are compared with
    required: bool = True  # otherwise it is reported, and no rule judges it
    rows: Literal["all", "first"] = "all"  # of each patient's visits

    @property
    def model(self) -> Formula:
        if self.formula is not None:
            found = read_formula(self.formula)
            return replace(found, event_value=found.event_value or self.event_value)
        outcomes = (name for name in (self.outcome, self.time, self.event) if name is not None)
        terms = ((column(name),) for name in (self.exposure or "", *self.adjust))
        return Formula(tuple(map(column, outcomes)), self.event_value, tuple(terms))

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The columns of the outcome, or of the time and then the event."""
        return tuple(name for node in self.model.outcomes for name in node.columns)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.model.columns

    def __str__(self) -> str:
        return f"{self.kind}: {self.model}"

    @field_validator("adjust", mode="before")
    @classmethod
    def _as_list(cls, adjust: object) -> object:
        return [adjust] if isinstance(adjust, str) else adjust or ()

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = [key for key in ("outcome", "time", "event") if getattr(self, key) is not None]
        if self.formula is not None and (given or self.exposure or self.adjust):
            raise ValueError("give either a `formula`, or the outcome, `exposure` and `adjust`")
        if self.formula is None and (
            given not in (["outcome"], ["time", "event"]) or not self.exposure
        ):
            raise ValueError(
                "give a `formula`, or an `exposure` with `outcome` or with `time` and `event`"
            )
        model = self.model
        alone = [*model.outcomes, *(term[0] for term in model.terms if len(term) == 1)]
        if twice := [node for node in alone if alone.count(node) > 1]:
            raise ValueError(f"name `{twice[0]}` only once in an analysis")
        return self


def read_entry(entry: object, names: Iterable[str]) -> object:
    """Return an entry of `analyses` with its formula in the spelling that needs no `names`.

    The entry may be just a formula, and a formula may begin with its kind. Raises ValueError.
    """
    entry = {"formula": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or not isinstance(text := entry.get("formula"), str):
        return entry
    kind = entry.get("kind")
    if prefix := re.match(r"\s*(\w+)\s*:", text):
        if kind in (None, prefix[1].lower()):
            kind, text = prefix[1].lower(), text[prefix.end() :]
    elif kind is None:
        raise ValueError("begin it with its kind, such as `linear:`, `logistic:` or `cox:`")
    if kind == "predict":
        return {"kind": kind, "outcome": text.strip().strip("`")}
    return entry | {"kind": kind, "formula": str(read_formula(text, tuple(names)))}


def with_analyses_read(request: object) -> object:
    """Return a request as written, with its formulas read and any `predict` as its `target`."""
    if not isinstance(request, dict) or "analyses" not in request:
        return request
    if not isinstance(written := request["analyses"] or [], list | tuple):
        return request
    columns, listed = request.get("columns"), []
    for place, entry in enumerate(written, start=1):
        try:
            listed.append(read_entry(entry, map(str, columns if isinstance(columns, dict) else ())))
        except ValueError as error:
            raise ValueError(f"the formula of analysis {place} cannot be read: {error}") from None
    predictions = [a for a in listed if isinstance(a, dict) and a.get("kind") == "predict"]
    targets = [request["target"]] if request.get("target") is not None else []
    for prediction in predictions:
        if set(prediction) not in ({"kind", "outcome"}, {"kind", "target"}):
            raise ValueError("an analysis of the kind `predict` takes only `outcome`")
        targets.append(prediction.get("outcome", prediction.get("target")))
    if any(target != targets[0] for target in targets):
        raise ValueError("a request can predict one column only, and `target` names it already")
    regressions = [analysis for analysis in listed if analysis not in predictions]
    return request | {"analyses": regressions, "target": targets[0] if targets else None}

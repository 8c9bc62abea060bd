"""A declared analysis: the regression that the recipient means to fit to the file."""

import re
from typing import Literal, Self

from pydantic import field_validator, model_validator

from gatekeeper.core.clinical_rules import Text
from gatekeeper.core.frozen import Frozen

AnalysisKind = Literal["linear", "logistic", "cox"]
MOST_ANALYSES = 20


class Analysis(Frozen):
    kind: AnalysisKind
    outcome: Text | None = None  # linear and logistic
    time: Text | None = None  # cox: until the event, or the end of follow-up
    event: Text | None = None
    exposure: Text
    adjust: tuple[Text, ...] = ()
    # The value of `event`, or of a logistic `outcome`, that counts. By default yes, or the higher.
    event_value: Text | None = None
    reference: Text | None = None  # the exposure's level that the others are compared with

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The outcome, or the time and then the event."""
        return tuple(name for name in (self.outcome, self.time, self.event) if name is not None)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.outcomes, self.exposure, *self.adjust)

    def __str__(self) -> str:
        terms = " + ".join((self.exposure, *self.adjust))
        return f"{self.kind}: {', '.join(self.outcomes)} ~ {terms}"

    @field_validator("adjust", mode="before")
    @classmethod
    def _as_list(cls, adjust: object) -> object:
        return [adjust] if isinstance(adjust, str) else adjust or ()

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = [key for key in ("outcome", "time", "event") if getattr(self, key) is not None]
        if self.kind == "cox" and given != ["time", "event"]:
            raise ValueError("a cox analysis takes `time` and `event`, and no `outcome`")
        if self.kind != "cox" and given != ["outcome"]:
            raise ValueError(f"a {self.kind} analysis takes `outcome`, and no `time` or `event`")
        if self.kind == "linear" and self.event_value is not None:
            raise ValueError("a linear analysis takes no `event_value`")
        if twice := [name for name in self.columns if self.columns.count(name) > 1]:
            raise ValueError(f"name `{twice[0]}` only once in an analysis")
        return self


def predictions_as_target(request: object) -> object:
    """A request as written, with any analysis of the kind `predict` turned into its `target`."""
    if not isinstance(request, dict) or "analyses" not in request:
        return request
    if not isinstance(listed := request["analyses"] or [], list | tuple):
        return request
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


def read_formula(text: str, names: list[str]) -> dict[str, object]:
    """`KIND: OUTCOME ~ EXPOSURE + ADJUSTMENT` as an entry of `analyses`. Raises ValueError.

    A column's name may hold any sign, so the table's `names` are looked for before separators.
    """
    kind, colon, formula = (part.strip() for part in text.partition(":"))
    if not colon or kind.lower() not in ("linear", "logistic", "cox", "predict"):
        raise ValueError("begin it with `linear:`, `logistic:`, `cox:` or `predict:`")
    kind = kind.lower()
    known = "".join(f"{re.escape(name)}|" for name in sorted(names, key=len, reverse=True))
    pieces = re.findall(rf"(?!$)\s*(`[^`]*`|{known}[^,~+=]*?)\s*([,~+=]|$)", formula)
    words, signs = [word.strip("`") for word, _ in pieces], "".join(sign for _, sign in pieces)
    whole = all(words) and len(words) == len(signs) + 1
    if kind == "predict" and whole and not signs:
        return {"kind": kind, "outcome": words[0]}
    shape = {"linear": "~", "logistic": "=?~", "cox": ",=?~"}.get(kind)
    if not (whole and shape and re.fullmatch(rf"{shape}\+*", signs)):
        left = "TIME, EVENT" if kind == "cox" else "OUTCOME"
        right = " ~ EXPOSURE + ADJUSTMENT" if shape else ""
        raise ValueError(f"write it as `{kind}: {left}{right}`")
    keys = ["time", "event"] if kind == "cox" else ["outcome"]
    keys += ["event_value", "exposure"] if "=" in signs else ["exposure"]
    return {"kind": kind, **dict(zip(keys, words, strict=False)), "adjust": words[len(keys) :]}

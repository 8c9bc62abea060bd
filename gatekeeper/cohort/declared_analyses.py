"""What can be said of declared analyses from the columns' names and roles alone."""

import difflib
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from gatekeeper.core.analysis import Analysis, read_formula
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Request
from gatekeeper.core.schema import RELEASED_ROLES


def from_formulas(
    formulas: Sequence[str], target: str | None, names: list[str]
) -> tuple[str | None, tuple[Analysis, ...]]:
    """The target and the regressions that `--target` and `--analysis` declare between them."""
    analyses, problems = [], []
    for formula in formulas:
        try:
            entry = read_formula(formula, names)
            if entry["kind"] != "predict":
                analyses.append(Analysis.model_validate(entry))
            elif target in (None, entry["outcome"]):
                target = str(entry["outcome"])
            else:
                raise ValueError("predict one column only")
        except ValueError as error:
            said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            advice = said.removeprefix("Value error, ")
            problems.append(
                Problem(
                    cause=f"The analysis `{formula}` cannot be read.",
                    fix=f"{advice[:1].upper()}{advice[1:]}.",
                )
            )
    InputError.raise_if_any(problems)
    return target, tuple(analyses)


def column_problems(request: Request) -> Iterator[Problem]:
    released = [name for name, spec in request.columns.items() if spec.role in RELEASED_ROLES]
    for analysis in request.analyses:
        for name in analysis.columns:
            if name in released:
                continue
            close = [] if name in request.columns else difflib.get_close_matches(name, released, 1)
            yield Problem(
                cause=f"The analysis `{analysis}` uses `{name}`, which is not among the released "
                "columns.",
                fix=f"Did you mean `{close[0]}`?"
                if close
                else "Name a column whose role is quasi, sensitive or other.",
            )

"""What can be said of declared analyses from the columns' names and roles alone."""

import difflib
from collections.abc import Iterator

from gatekeeper.core.errors import Problem
from gatekeeper.core.request import Request
from gatekeeper.core.schema import RELEASED_ROLES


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

"""Each column's suggested type, role and kind, and what `init` has to say about the kinds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.identifiers import why_identifying
from gatekeeper.core.errors import Problem
from gatekeeper.core.forms import PLAIN, Form, form_column
from gatekeeper.core.kinds import AnyKind, Labels, Options, Quantity
from gatekeeper.core.request import ColumnSpec
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.drafting.propose.roles import Suggestion, suggest
from gatekeeper.formats.kinds.quantity import FEW_LEVELS
from gatekeeper.formats.parse import Parsed
from gatekeeper.formats.reading.cells import counted

# What surveys and registries write for "refused", "unknown" and "does not apply".
_USUAL_CODES = sorted(
    {float(digit * width) for digit in "789" for width in range(2, 8)}
    | {float("9" * width + last) for width in range(1, 7) for last in ("7", "8", "9.9", "9.99")}
    | {-float(code) for code in (1, 2, 3, 4, 7, 8, 9, 77, 88, 97, 98, 99, 888, 999, 9999, 99999)}
)


def suggest_columns(parsed: Parsed) -> dict[str, Suggestion]:
    """Suggest every column's spec.

    Roles are judged by a cell's first tick or number, since whole cells look like text or ids.
    """
    rows = parsed.rows.copy(deep=False)
    for name in parsed.forms:
        rows[name] = parsed.values(name)
    for name, kind in parsed.kinds.items():
        if isinstance(kind, Options):
            rows[name] = rows[name].str.split(kind.separator, regex=False).str[0]
    return {
        name: _with_kind(_with_forms(found, name, parsed), parsed.kinds.get(name), rows[name])
        for name, found in suggest(rows, parsed.types).items()
    }


def stray_codes(values: pd.Series) -> tuple[float, ...]:
    """The usual codes for a missing answer that lie far outside the column's other values."""
    counts = values.value_counts()
    usual = counts.index.isin(_USUAL_CODES)
    rest = counts.index[~usual].to_numpy()
    if len(rest) < 2 or not usual.any():
        return ()
    low, high = rest.min(), rest.max()

    def is_stray(code: float) -> bool:
        if code < 0 <= low and (code <= -7 or low > 0) and counts[code] > 2:
            return True
        distance = max(low - code, code - high) / (high - low)
        return bool(distance > (0.5 if counts[code] > 1 else 2))

    codes = {float(code) for code in counts.index[usual] if is_stray(code)}
    # Beside -1, a -2 is a code; in a run down to -4, -1 is a value.
    if any(code < 0 for code in set(counts.index[usual]) - codes):
        codes = {code for code in codes if code > 0 or code <= -77}
    return tuple(sorted(codes))


def kind_notes(parsed: Parsed, columns: Mapping[str, ColumnSpec]) -> Iterator[Problem]:
    """What was settled on reading, and the stray codes. Those are conventions, and nobody's own."""
    withheld = [f"`{name}`" for name, spec in columns.items() if spec.role not in RELEASED_ROLES]
    yield from (note for note in parsed.notes if not any(name in note.cause for name in withheld))
    for name, spec in columns.items():
        values = pd.Series(parsed.values(name))
        if spec.role in RELEASED_ROLES and any(form.label != form.pattern for form in spec.forms):
            yield Problem(
                cause=f"Column `{name}` seems to hold two units, which are kept apart by size.",
                fix="It is more useful in one unit. If it has only one, remove its `forms`.",
            )
        if spec.role in RELEASED_ROLES and values.dtype == float and (codes := stray_codes(values)):
            listed = ", ".join(f"{code:.15g}" for code in codes)
            yield Problem(
                cause=f"Column `{name}` has {counted(int(values.isin(codes).sum()), 'cell')} with "
                f"{listed}, far from its other values, which may be a code for a missing value.",
                fix=f"It is kept as a code, with no value between. To read it as missing, add "
                f"`missing: [{listed}]` to the column.",
            )


def _with_forms(found: Suggestion, name: str, parsed: Parsed) -> Suggestion:
    if name not in parsed.forms:
        return found
    spec, reason = found.spec, found.reason
    if holds := why_identifying(name, pd.Series(parsed.values(form_column(name))), "category"):
        spec, reason = ColumnSpec(type="text", role="drop"), f"it seems to hold {holds}"
    elif spec.role not in RELEASED_ROLES:
        spec = spec.model_copy(update={"type": "text"})
    elif spec.type == parsed.types[name]:
        spec = spec.model_copy(update={"forms": parsed.forms[name]})
    return Suggestion(spec, reason)


def _with_kind(found: Suggestion, kind: AnyKind | None, values: pd.Series) -> Suggestion:
    spec, reason = found.spec, found.reason
    if spec.role not in RELEASED_ROLES and isinstance(kind, Labels | Options):
        return found  # these would put cells of a withheld column into the request
    if spec.role in RELEASED_ROLES and spec.type in ("integer", "number"):
        first = spec.forms[0].pattern if spec.forms else PLAIN
        codes = stray_codes(values) if first == PLAIN and isinstance(kind, Quantity | None) else ()
        if codes:
            reason = reason or "it has a code far from its other values, perhaps for `missing`"
            few = values.nunique() - len(codes) <= FEW_LEVELS and np.all(values.dropna() % 1 == 0)
            if few and kind is None and not spec.forms:
                spec = spec.model_copy(update={"type": "category"})
            else:
                words = (Form(pattern=f"{code:.15g}") for code in codes)
                forms = (*(spec.forms or [Form(pattern=PLAIN)]), *words)
                spec = spec.model_copy(update={"forms": forms})
    if kind and spec.type in kind.types:
        spec = spec.model_copy(update={"kind": kind})
    return replace(found, spec=spec, reason=reason)

"""Proposing how a child table is linked to the others, and which column is a table's time."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from gatekeeper.cohort.linked.keys import keys_of
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import MAIN_TABLE, ColumnSpec, Link
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.formats.column_names import hints

# In the order of preference. They are matched inside words, as in `labresultoffset`.
_TIME_WORDS = (
    r"day|date|datum|tag|visit|besuch|week|woche|month|monat|hour|stunde|minute|wave|seq",
    r"offset|year|jahr",
    r"time|zeit|^t$",
)


@dataclass(frozen=True, eq=False)
class Described:
    rows: pd.DataFrame
    columns: dict[str, ColumnSpec]

    def is_id(self, name: str) -> bool:
        return self.columns[name].role in ("patient_id", "identifier") or hints(name, "serial")


def propose_link(
    name: str, tables: Mapping[str, Described], patient_id: str, column: str | None = None
) -> Link:
    """The finest link that the values bear out: to a stay rather than to its patient."""
    child = tables[name]
    found = [
        link
        for link in _same_names(name, tables, patient_id)
        if column in (None, link.columns[-1]) and _matched(link, child, tables[link.to]) >= 0.5
    ] or [
        link
        for link in _other_names(name, tables, patient_id, column)
        if _matched(link, child, tables[link.to]) >= (0.5 if column else 0.9)
    ]
    if not found:
        raise InputError(
            "No column links it to the other tables: none holds their ids.",
            f"Add the patient id `{patient_id}`, or name the link with --link {name}=COL.",
        )

    def fineness(link: Link) -> tuple[bool, int, int]:
        own = keys_of(child.rows, link.columns).dropna()
        numbers_rows = own.is_unique and link.keys != (patient_id,)
        return not numbers_rows, keys_of(tables[link.to].rows, link.keys).nunique(), -len(link.keys)

    best = max(found, key=fineness)
    rivals = [
        link
        for link in found
        if fineness(link) == fineness(best)
        and not keys_of(child.rows, link.columns).equals(keys_of(child.rows, best.columns))
    ]
    if rivals:
        raise InputError(
            f"Its link is ambiguous: both `{best.columns[-1]}` and `{rivals[0].columns[-1]}` hold "
            "ids of another table.",
            f"Name the one that says whose row it is, with --link {name}=COL.",
        )
    return best


def propose_time(table: Described, owners: pd.Series) -> str | None:
    """A date, or else a number with a name like a time's, that varies within an owner's rows."""

    def preference(name: str) -> int | None:
        spec, values = table.columns[name], table.rows[name]
        if spec.role not in RELEASED_ROLES or hints(name, "birth") or values.isna().mean() > 0.05:
            return None
        if values.dtype == object or len(spec.parts(name)) > 2:
            return None
        if owners.duplicated().any() and (values.groupby(owners).nunique() > 1).mean() < 0.01:
            return None
        if spec.type in ("date", "datetime"):
            return 0
        named = (rank for rank, words in enumerate(_TIME_WORDS, 1) if re.search(words, name, re.I))
        return next(named, None) if spec.type in ("integer", "number") else None

    ranks = {name: rank for name in table.columns if (rank := preference(name)) is not None}
    return min(ranks, key=lambda name: (table.rows[name].hasnans, ranks[name]), default=None)


def _parents(name: str, tables: Mapping[str, Described]) -> list[str]:
    """A parent is the main table or a shorter one, so that links cannot form a circle."""
    order = sorted(tables, key=lambda other: (other != MAIN_TABLE, len(tables[other].rows)))
    order += [other for other in order[order.index(name) + 1 :] if _has_own_key(tables[other])]
    earlier = order[: order.index(name)]
    return earlier if _has_own_key(tables[name]) else [other for other in order if other != name]


def _has_own_key(table: Described) -> bool:
    return any(table.is_id(name) and _is_key(table.rows[name]) for name in table.columns)


def _is_key(values: pd.Series) -> bool:
    """A few duplicates are a fault of the export, to be reported, and do not unmake a key."""
    return bool(values.nunique() >= 0.9 * len(values))


def _same_names(name: str, tables: Mapping[str, Described], patient_id: str) -> Iterator[Link]:
    child = tables[name]
    own = {column.casefold(): column for column in child.columns}
    for to in dict.fromkeys(_parents(name, tables)):
        parent = tables[to]
        shared = {own[key.casefold()]: key for key in parent.columns if key.casefold() in own}
        patient = next((c for c, key in shared.items() if key == patient_id), None)
        for column, key in shared.items():
            if column == patient:
                yield from [_link((column,), to, (key,))] * (to == MAIN_TABLE)
            elif parent.is_id(key) and _is_key(parent.rows[key]):
                yield _link((column,), to, (key,))
            elif patient and _numbers_visits(parent, patient_id, key):
                link = _link((patient, column), to, (patient_id, key))
                if _matched(link, child, parent) >= 0.95:
                    yield link


def _numbers_visits(table: Described, patient_id: str, key: str) -> bool:
    """Whether it tells one patient's rows apart, as the second half of a composite key."""
    named = table.is_id(key) or re.search(r"(visit|stay|seq|no|nr|num|number)$", key, re.I)
    return bool(
        named
        and table.rows[patient_id].duplicated().any()
        and table.rows.duplicated([patient_id, key]).mean() < 0.01
    )


def _other_names(
    name: str, tables: Mapping[str, Described], patient_id: str, column: str | None
) -> Iterator[Link]:
    child = tables[name]
    ids = [column] if column else [own for own in child.columns if child.is_id(own)]
    # Running numbers match any other running numbers, so they count only if nothing else does.
    for own in [own for own in ids if not child.rows[own].is_unique] or ids:
        for to in dict.fromkeys(_parents(name, tables)):
            parent = tables[to]
            named = to.casefold().rstrip("s") in own.casefold()
            for key in parent.columns:
                if (to == MAIN_TABLE and key == patient_id) or (
                    (named or to == MAIN_TABLE)
                    and not hints(own, "patient_id")
                    and parent.is_id(key)
                    and _is_key(parent.rows[key])
                ):
                    yield _link((own,), to, (key,))


def _link(columns: tuple[str, ...], to: str, keys: tuple[str, ...]) -> Link:
    def written(names: tuple[str, ...]) -> str | tuple[str, ...]:
        return names if len(names) > 1 else names[0]

    return Link(column=written(columns), to=to, key=None if keys == columns else written(keys))


def _matched(link: Link, child: Described, parent: Described) -> float:
    """The share of the child's filled links that the parent has."""
    own = keys_of(child.rows, link.columns).dropna()
    return float(own.isin(keys_of(parent.rows, link.keys)).mean()) if len(own) else 0

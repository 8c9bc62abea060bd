"""A release's linked tables as a CDM: its own names and fields, integer keys, and eras.

All that is added here follows from the synthetic rows and the public vocabulary.
"""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import PATIENT
from gatekeeper.cohort.linked.writing import ForeignKey, ReleasedTable, stem_of
from gatekeeper.cohort.omop import fields as cdm
from gatekeeper.cohort.omop.fields import NO_CONCEPT, PERIODS, PERSON, PERSON_ID, VISIT_ID, VISITS
from gatekeeper.cohort.omop.vocabulary import Vocabulary
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.request import MAIN_TABLE, Omop
from gatekeeper.core.schema import POOLED, Column, Schema
from gatekeeper.formats.reading.cells import ColumnLabels

_PERSISTENCE = pd.Timedelta(days=30)  # the longest pause within an era, as OHDSI has it
_LARGEST_KEY = 2**31 - 1  # that the CDM's `integer` holds


def as_cdm(
    parts: list[ReleasedTable], omop: Omop, vocabulary: Vocabulary, identifiers: Collection[str]
) -> list[ReleasedTable]:
    """Return the CDM's files, `person` first. No key equals one of the real `identifiers`."""
    by_stem = {stem_of(name): cdm.cdm_name(name) for name in (MAIN_TABLE, *cdm.MODELLED)}
    given = {by_stem[part.stem]: part for part in parts}
    tables = {name: _in_order(name, part, omop) for name, part in given.items()}
    tables |= _derived(tables, omop, vocabulary)
    keys = _unused_keys(max(map(len, tables.values())), identifiers)
    visits = pd.Index(tables[VISITS].get(VISIT_ID, []) if VISITS in tables else [])
    # A derived table has no real rows and no treatments of its own.
    main = replace(parts[0].source, treatments=())
    derived = replace(parts[0], source=main, real=pd.DataFrame(), real_patients=np.zeros(0, int))
    return [
        _file(name, _keyed(name, rows, keys, visits), given.get(name, derived), omop, vocabulary)
        for name, rows in tables.items()
    ]


def _in_order(table: str, part: ReleasedTable, omop: Omop) -> pd.DataFrame:
    """Return a table's rows by person and time, with dates and datetimes that agree."""
    rows = part.rows.assign(**{PATIENT: part.patients})
    for name, field in cdm.fields_of(table, omop.version).items():
        if field.type == "category" and name in rows:
            absent = (rows[name] == POOLED) | (rows[name].isna() & field.required)
            rows[name] = rows[name].mask(absent, NO_CONCEPT)
        elif field.type == "date" and (modelled := [n for n in (f"{name}time", name) if n in rows]):
            rows[f"{name}time"] = rows[modelled[0]]
            rows[name] = rows[modelled[0]].dt.floor("D")
    if table == PERSON:
        return rows
    start, end = cdm.span_of(table)
    if end in rows and cdm.fields_of(table, omop.version)[str(end)].required:
        for time in ("", "time"):  # mending a clinical rule can leave an end missing
            rows[f"{end}{time}"] = rows[f"{end}{time}"].fillna(rows[f"{start}{time}"])
    return rows.sort_values([PATIENT, f"{start}time"], kind="stable", ignore_index=True)


def _derived(
    tables: dict[str, pd.DataFrame], omop: Omop, vocabulary: Vocabulary
) -> Iterator[tuple[str, pd.DataFrame]]:
    spans = {name: _spans(name, rows) for name, rows in tables.items() if name != PERSON}
    whole = pd.concat(spans.values()).groupby(PATIENT).agg({"start": "min", "end": "max"})
    if PERIODS not in tables:  # without which OHDSI's tools see no person
        periods = whole.set_axis(cdm.span_of(PERIODS), axis=1).reset_index()
        yield PERIODS, periods.assign(period_type_concept_id=NO_CONCEPT)
    for era, table in (("condition_era", "condition_occurrence"), ("drug_era", "drug_exposure")):
        if table in spans:
            rows = spans[table]
            if era == "drug_era" and vocabulary.ingredients is not None:
                ingredients = rows["concept"].map(vocabulary.ingredients.get).astype(object)
                rows = rows.assign(concept=ingredients).explode("concept")
            names = [cdm.concept_of(era), *cdm.span_of(era), f"{table}_count", "gap_days"]
            yield era, _eras(rows).set_axis([PATIENT, *names], axis=1)
    left_out = [name for name in (*cdm.MODELLED, *cdm.OTHERS.split()) if name in omop.left_out]
    source = {
        "cdm_source_name": "Synthetic patient data",
        "cdm_source_abbreviation": "synthetic",
        "cdm_holder": "See report.pdf",
        "source_description": "No row describes a real patient."
        + f" Left out: {' '.join(left_out)}." * bool(left_out),
        "source_release_date": whole["start"].max(),
        "cdm_release_date": whole["start"].max(),
        "cdm_version": f"v{omop.version}",
        "cdm_version_concept_id": NO_CONCEPT,
        "vocabulary_version": "As in the source",
    }
    yield "cdm_source", pd.DataFrame([source | {PATIENT: 0}])


def _spans(table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each row's patient, concept, start and end. One without an end ends on its day."""
    start, end = cdm.span_of(table)
    return pd.DataFrame(
        {
            PATIENT: rows[PATIENT],
            "concept": rows.get(cdm.concept_of(table), NO_CONCEPT),
            "start": rows[start],
            "end": rows[[start, end]].max(axis=1) if end in rows else rows[start],
        }
    ).astype({"start": "M8[ns]", "end": "M8[ns]"})


def _eras(spans: pd.DataFrame) -> pd.DataFrame:
    """Join the spans of one patient and concept that lie no further apart than the persistence."""
    rows = spans[spans["concept"].notna() & (spans["concept"] != NO_CONCEPT)]
    rows = rows.sort_values([PATIENT, "concept", "start"], ignore_index=True)
    same = [rows[PATIENT], rows["concept"]]
    pause = rows["start"] - rows["end"].groupby(same).cummax().groupby(same).shift()
    continues = pause <= _PERSISTENCE
    rows["pause"] = pause.dt.days.where(continues, 0).clip(lower=0)
    return rows.groupby((~continues).cumsum().to_numpy()).agg(
        patient=(PATIENT, "first"),
        concept=("concept", "first"),
        start=("start", "min"),
        end=("end", "max"),
        count=("start", "size"),
        pause=("pause", "sum"),
    )


def _unused_keys(count: int, identifiers: Collection[str]) -> np.ndarray:
    """Return ascending 32-bit keys that no real identifier equals, and that betray none."""
    taken = np.unique([int(text) for text in identifiers if text.isdecimal() and len(text) < 19])
    for first in (10**power + 1 for power in range(6, 10)):
        if not ((taken >= first) & (taken < first + count)).any():
            return np.arange(first, first + count, dtype=float)
    # A series that skipped the real keys would show them. Nobody outside can repeat this draw.
    rng = np.random.default_rng(list(hashlib.sha256(taken.tobytes()).digest()))
    drawn = rng.choice(_LARGEST_KEY, count + len(taken), replace=False) + 1
    return np.sort(drawn[~np.isin(drawn, taken)][:count]).astype(float)


def _keyed(table: str, rows: pd.DataFrame, keys: np.ndarray, visits: pd.Index) -> pd.DataFrame:
    rows = rows.set_axis(range(len(rows)), copy=False)
    if VISIT_ID in rows:
        rows[VISIT_ID] = np.append(keys, np.nan)[visits.get_indexer(rows[VISIT_ID])]
    rows[key := cdm.key_of(table)] = keys[: len(rows)]
    rows[PERSON_ID] = keys[rows[PATIENT].to_numpy(int)]
    if table in (VISITS, "visit_detail"):
        rows[f"preceding_{key}"] = rows.groupby(PATIENT)[key].shift()
    return rows


def _file(
    table: str, rows: pd.DataFrame, part: ReleasedTable, omop: Omop, vocabulary: Vocabulary
) -> ReleasedTable:
    """Return a table with every field of the CDM. Those that were not modelled stay empty."""
    fields = cdm.fields_of(table, omop.version)
    columns, cells, labels = [], {}, {}
    for name, field in fields.items():
        type = "integer" if field.type == "category" and name not in rows else field.type
        is_key = name in rows and field.withheld == "a key"
        column = Column(name=name, type=type, role="identifier" if is_key else "other")
        dtype = object if column.is_categorical else "M8[ns]" if column.is_temporal else float
        # Most fields are empty, and so share one cell.
        empty = np.broadcast_to(pd.Series([None], dtype=dtype), len(rows))
        cells[name] = pd.Series(rows.get(name, empty), dtype=dtype, copy=False)
        if field.required and cells[name].isna().any():
            raise GatekeeperError(
                f"The synthetic table `{table}` lacks values in its required field `{name}`.",
                "Remove the rules that name this field from the request, and run it again.",
            )
        columns.append(column)
        if type == "category":
            labels[name] = ColumnLabels(title=None, values=vocabulary.names, applied=False)
    links = [
        ForeignKey((key,), parent, (key,))
        for key, parent in ((PERSON_ID, PERSON), (VISIT_ID, VISITS))
        if table != parent and key in fields and cells[key].notna().any()
    ]
    # 0 also stands for every rare concept, so it shows nobody's value.
    real = part.real.mask(part.real.isin([NO_CONCEPT]))
    return replace(
        part,
        stem=table,
        rows=pd.DataFrame(cells, copy=False),
        schema=Schema(columns=tuple(columns)),
        source=replace(part.source, labels=labels),
        real=real,
        patients=rows[PATIENT].to_numpy(int),
        primary_key=tuple({cdm.key_of(table)} & set(fields)),
        foreign_keys=tuple(links),
    )

"""What OMOP's vocabulary says of the concepts in use. It is public, and far too large to load."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv, dataset

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Omop, Source
from gatekeeper.formats.reading.sources import read_sheet

_CONCEPT = ("concept_id", "concept_name", "domain_id", "concept_class_id", "standard_concept")
_ANCESTOR = ("descendant_concept_id", "ancestor_concept_id", "min_levels_of_separation")
_IDS_A_QUERY = 1000  # the longest list that Oracle takes


@dataclass(frozen=True)
class Vocabulary:
    """Each by concept id, for the concepts in use and their ancestors."""

    names: dict[str, str] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    ingredients: dict[str, list[str]] | None = None  # None without the ancestors


def with_vocabulary(cohort: Cohort, omop: Omop) -> tuple[Cohort, Vocabulary]:
    """Give each field of concepts its hierarchy, so that a rare one goes to an ancestor."""
    coded = {
        table.name: [column.name for column in table.table_schema.columns if column.is_categorical]
        for table in cohort.tables
    }
    used = (cohort.rows[table][name].dropna().unique() for table in coded for name in coded[table])
    vocabulary = _read(omop, set(chain.from_iterable(used)))
    tables = []
    for table in cohort.tables:
        parents = dict.fromkeys(coded[table.name], vocabulary.parents) if vocabulary.parents else {}
        marked = table.saying_what(coded[table.name])
        tables.append(marked.model_copy(update={"code_parents": parents | table.code_parents}))
    return Cohort(tuple(tables), cohort.rows), vocabulary


def cdm_notes(omop: Omop) -> Iterator[Problem]:
    if omop.left_out:
        yield Problem(cause=f"These tables are left out: {', '.join(omop.left_out)}.", fix="")
    if not (omop.concept and omop.concept_ancestor):
        yield Problem(
            cause="Without the vocabulary's ancestors, a rare concept becomes 0, and a drug era is "
            "of the drug and not of its ingredient.",
            fix="Name `concept` and `concept_ancestor` under `omop`, or give `init` --vocabulary.",
        )


def _read(omop: Omop, used: set[str]) -> Vocabulary:
    """Read the names of the concepts `used` and, if the ancestors are given, their hierarchy."""
    if not omop.concept:
        return Vocabulary()
    pairs = _select(omop.concept_ancestor, _ANCESTOR, used)
    above = set(pairs["ancestor_concept_id"]) - used
    concepts = _select(omop.concept, _CONCEPT, used | above)
    concepts = concepts.drop_duplicates("concept_id").set_index("concept_id")
    names = {id: name for id, name in concepts["concept_name"].items() if name}
    if pairs.empty:
        return Vocabulary(names)
    below = pairs["ancestor_concept_id"].value_counts()
    pairs = pd.concat([pairs, _select(omop.concept_ancestor, _ANCESTOR, above)], ignore_index=True)
    pairs = pairs.set_axis(["concept", "ancestor", "levels"], axis=1)
    pairs = pairs.join(concepts, "ancestor", how="inner").astype({"levels": int})
    pairs = pairs[pairs["standard_concept"] == "S"]
    ingredients = pairs[pairs["concept_class_id"] == "Ingredient"].groupby("concept")["ancestor"]
    # A parent has to be fit for the same field. Of several, the one over most concepts in use
    # gathers rare ones soonest.
    fit = pairs["domain_id"] == pairs["concept"].map(concepts["domain_id"])
    pairs = pairs[fit & (pairs["levels"] > 0)].assign(few=lambda p: -p["ancestor"].map(below))
    nearest = pairs.sort_values(["levels", "few", "ancestor"]).drop_duplicates("concept")
    return Vocabulary(
        names,
        dict(zip(nearest["concept"], nearest["ancestor"], strict=True)),
        {concept: sorted(set(found)) for concept, found in ingredients},
    )


def _select(source: Source | None, names: tuple[str, ...], ids: Collection[str]) -> pd.DataFrame:
    """Return these columns as text, from the rows in which the first of them is among `ids`."""
    numbers = sorted(map(int, ids))
    if source and source.path and numbers:
        return _from_file(Path(source.path), source.encoding, names, numbers)
    rows: list[tuple[str, ...]] = []
    for start in range(0, len(numbers), _IDS_A_QUERY):
        if source and source.database:
            listed = ", ".join(map(str, numbers[start : start + _IDS_A_QUERY]))
            whole = source.database.query.strip().removesuffix(";")
            query = f"select {', '.join(names)} from ({whole}\n) v where {names[0]} in ({listed})"
            sheet = read_sheet(Source(database=source.database.model_copy(update={"query": query})))
            rows += zip(*(c.texts.take(c.codes).to_pylist() for c in sheet.columns), strict=True)
    return pd.DataFrame(rows, columns=names, dtype=object)


def _from_file(
    path: Path, encoding: str | None, names: tuple[str, ...], numbers: list[int]
) -> pd.DataFrame:
    """Stream a Parquet or text file, and keep only the rows that are asked for."""
    try:
        with pa.input_stream(path) as file:
            header = file.read(2**12).partition(b"\n")[0]
        delimiter = next((sign for sign in "\t;|" if sign.encode() in header), ",")
        text = dataset.CsvFileFormat(
            # Athena's downloads have tabs and no quoting, and a quote in some names.
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if delimiter != "\t" or b'"' in header else False,
            ),
            read_options=csv.ReadOptions(encoding=encoding or "utf8"),
            convert_options=csv.ConvertOptions(
                column_types={n: pa.string() for name in names[1:] for n in (name, name.upper())}
            ),
        )
        table = dataset.dataset(path, format="parquet" if header.startswith(b"PAR1") else text)
        written = {name.lower(): dataset.field(name) for name in table.schema.names}
        found = table.to_table(
            {name: written[name].cast(pa.string()) for name in names},
            written[names[0]].cast(pa.int64()).isin(numbers),
        )
    except (OSError, KeyError, ValueError, pa.ArrowException):
        raise InputError(
            f"{path} cannot be read as a table of the vocabulary with the fields "
            f"{', '.join(names)}.",
            "Check its path and `encoding` under `omop`, or remove it there.",
        ) from None
    return found.to_pandas()

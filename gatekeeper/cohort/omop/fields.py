"""The tables and fields of the OMOP CDM, versions 5.3 and 5.4, and whether a source fits them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import pandas as pd

from gatekeeper.cohort.linked.keys import keys_of, repeats
from gatekeeper.core.errors import Problem
from gatekeeper.core.request import MAIN_TABLE, ChildTable, Request
from gatekeeper.core.schema import RELEASED_ROLES, ColumnType
from gatekeeper.formats.reading.cells import counted

PERSON, VISITS, PERIODS = "person", "visit_occurrence", "observation_period"
PERSON_ID, VISIT_ID = "person_id", "visit_occurrence_id"
NO_CONCEPT = "0"

# Each table's fields in their order. `!` marks a required one, and `@` one of a single version.
_FIELDS = {
    "person": """person_id! gender_concept_id! year_of_birth! month_of_birth day_of_birth
        birth_datetime race_concept_id! ethnicity_concept_id! location_id provider_id care_site_id
        person_source_value gender_source_value gender_source_concept_id race_source_value
        race_source_concept_id ethnicity_source_value ethnicity_source_concept_id""",
    "death": """person_id! death_date! death_datetime death_type_concept_id cause_concept_id
        cause_source_value cause_source_concept_id""",
    "observation_period": """observation_period_id! person_id! observation_period_start_date!
        observation_period_end_date! period_type_concept_id!""",
    "visit_occurrence": """visit_occurrence_id! person_id! visit_concept_id! visit_start_date!
        visit_start_datetime visit_end_date! visit_end_datetime visit_type_concept_id! provider_id
        care_site_id visit_source_value visit_source_concept_id admitting_source_concept_id@5.3
        admitting_source_value@5.3 discharge_to_concept_id@5.3 discharge_to_source_value@5.3
        admitted_from_concept_id@5.4 admitted_from_source_value@5.4 discharged_to_concept_id@5.4
        discharged_to_source_value@5.4 preceding_visit_occurrence_id""",
    "visit_detail": """visit_detail_id! person_id! visit_detail_concept_id!
        visit_detail_start_date! visit_detail_start_datetime visit_detail_end_date!
        visit_detail_end_datetime visit_detail_type_concept_id! provider_id care_site_id
        visit_detail_source_value visit_detail_source_concept_id admitting_source_value@5.3
        admitting_source_concept_id@5.3 discharge_to_source_value@5.3 discharge_to_concept_id@5.3
        admitted_from_concept_id@5.4 admitted_from_source_value@5.4 discharged_to_source_value@5.4
        discharged_to_concept_id@5.4 preceding_visit_detail_id visit_detail_parent_id@5.3
        parent_visit_detail_id@5.4 visit_occurrence_id!""",
    "condition_occurrence": """condition_occurrence_id! person_id! condition_concept_id!
        condition_start_date! condition_start_datetime condition_end_date condition_end_datetime
        condition_type_concept_id! condition_status_concept_id stop_reason provider_id
        visit_occurrence_id visit_detail_id condition_source_value condition_source_concept_id
        condition_status_source_value""",
    "drug_exposure": """drug_exposure_id! person_id! drug_concept_id! drug_exposure_start_date!
        drug_exposure_start_datetime drug_exposure_end_date! drug_exposure_end_datetime
        verbatim_end_date drug_type_concept_id! stop_reason refills quantity days_supply sig
        route_concept_id lot_number provider_id visit_occurrence_id visit_detail_id
        drug_source_value drug_source_concept_id route_source_value dose_unit_source_value""",
    "procedure_occurrence": """procedure_occurrence_id! person_id! procedure_concept_id!
        procedure_date! procedure_datetime procedure_end_date@5.4 procedure_end_datetime@5.4
        procedure_type_concept_id! modifier_concept_id quantity provider_id visit_occurrence_id
        visit_detail_id procedure_source_value procedure_source_concept_id modifier_source_value""",
    "device_exposure": """device_exposure_id! person_id! device_concept_id!
        device_exposure_start_date! device_exposure_start_datetime device_exposure_end_date
        device_exposure_end_datetime device_type_concept_id! unique_device_id production_id@5.4
        quantity provider_id visit_occurrence_id visit_detail_id device_source_value
        device_source_concept_id unit_concept_id@5.4 unit_source_value@5.4
        unit_source_concept_id@5.4""",
    "measurement": """measurement_id! person_id! measurement_concept_id! measurement_date!
        measurement_datetime measurement_time measurement_type_concept_id! operator_concept_id
        value_as_number value_as_concept_id unit_concept_id range_low range_high provider_id
        visit_occurrence_id visit_detail_id measurement_source_value measurement_source_concept_id
        unit_source_value unit_source_concept_id@5.4 value_source_value measurement_event_id@5.4
        meas_event_field_concept_id@5.4""",
    "observation": """observation_id! person_id! observation_concept_id! observation_date!
        observation_datetime observation_type_concept_id! value_as_number value_as_string
        value_as_concept_id qualifier_concept_id unit_concept_id provider_id visit_occurrence_id
        visit_detail_id observation_source_value observation_source_concept_id unit_source_value
        qualifier_source_value value_source_value@5.4 observation_event_id@5.4
        obs_event_field_concept_id@5.4""",
    "condition_era": """condition_era_id! person_id! condition_concept_id!
        condition_era_start_date! condition_era_end_date! condition_occurrence_count""",
    "drug_era": """drug_era_id! person_id! drug_concept_id! drug_era_start_date! drug_era_end_date!
        drug_exposure_count gap_days""",
    "cdm_source": """cdm_source_name cdm_source_abbreviation cdm_holder source_description
        source_documentation_reference cdm_etl_reference source_release_date cdm_release_date
        cdm_version cdm_version_concept_id@5.4 vocabulary_version""",
}
DERIVED = ("condition_era", "drug_era", "cdm_source")
MODELLED = tuple(name for name in _FIELDS if name not in DERIVED)
# The CDM's other tables. Any further name is the hospital's own text, and stays there.
OTHERS = """attribute_definition care_site cohort cohort_definition concept_class
    concept_relationship concept_synonym cost domain dose_era drug_strength episode episode_event
    fact_relationship location metadata note note_nlp payer_plan_period provider relationship
    source_to_concept_map specimen vocabulary"""

# The first pattern that fits a field's name gives its type.
_TYPES: dict[str, ColumnType] = {
    r".*_concept_id": "category",
    r".*_date": "date",
    r".*_datetime": "datetime",
    r"value_as_number|range_low|range_high": "number",
    r"unique_device_id|production_id": "text",
    r".*_(id|of_birth|count)|refills|quantity|days_supply|gap_days": "integer",
    r".*": "text",
}
# Why a field never leaves, by the first pattern that fits its name.
_WITHHELD = {
    r".*_source_value|(?!admitting).*_source_concept_id|verbatim_end_date": "a source value",
    r"(location|provider|care_site)_id": "a place or a provider",
    r"(month|day)_of_birth|birth_datetime": "only the year of birth leaves",
    r".*(?<!_concept)_id|.*_event_field_concept_id": "a key",
}


@dataclass(frozen=True)
class Field:
    name: str
    type: ColumnType
    required: bool

    @property
    def withheld(self) -> str | None:
        """Why its values never leave. None for a field that can be modelled."""
        if self.type == "text" and not self.name.endswith("_source_value"):
            return "free text"
        return next(
            (why for names, why in _WITHHELD.items() if re.fullmatch(names, self.name)), None
        )


@cache
def fields_of(table: str, version: str) -> dict[str, Field]:
    fields = {}
    for word in _FIELDS[table].split():
        name, _, only = word.replace("!", "").partition("@")
        type = next(type for names, type in _TYPES.items() if re.fullmatch(names, name))
        if only in ("", version):
            fractional = (table, name) == ("drug_exposure", "quantity")
            fields[name] = Field(name, "number" if fractional else type, "!" in word)
    return fields


def key_of(table: str) -> str:
    return PERSON_ID if table == "death" else f"{table}_id"


def span_of(table: str) -> tuple[str, str | None]:
    """Return the fields with the date on which a table's row starts and, if it has one, ends."""
    dates = [name for name, field in fields_of(table, "5.4").items() if field.type == "date"]
    return dates[0], next((name for name in dates if name.endswith("_end_date")), None)


def concept_of(table: str) -> str:
    """Return the field that says what a table's row is."""
    return next(name for name in fields_of(table, "5.4") if name.endswith("_concept_id"))


def cdm_name(name: str) -> str:
    return PERSON if name == MAIN_TABLE else name


def misfits(request: Request, read: Mapping[str, pd.DataFrame]) -> Iterator[Problem]:
    """Yield what keeps a request and its tables, as read, from being the CDM that it says."""
    assert request.omop
    persons = keys_of(read[MAIN_TABLE], [str(request.patient_id)])
    described: dict[str, Request | ChildTable] = {MAIN_TABLE: request, **request.tables}
    for name, table in described.items():
        if name == PERSON or cdm_name(name) not in MODELLED:
            yield Problem(
                cause=f"`{name}` is none of the CDM's tables that can be released beside `person`.",
                fix=f"Call it one of {', '.join(MODELLED[1:])}, or remove it.",
            )
            continue
        released = [c for c, spec in table.columns.items() if spec.role in RELEASED_ROLES]
        fields = fields_of(cdm_name(name), request.omop.version)
        yield from _unfit_fields(cdm_name(name), read[name], fields, released)
        yield from _broken_keys(cdm_name(name), read[name], persons)
    if (details := request.tables.get("visit_detail")) and details.link.to != VISITS:
        rows = counted(len(read["visit_detail"]), "row")
        cause = f"The required field `{VISIT_ID}` names no released visit in {rows}"
        yield _about("visit_detail", cause, "Fill it in, or pass `--drop visit_detail` to `init`")


def missing_field(table: str, field: Field, rows: int) -> Problem:
    return _about(
        table,
        f"The required field `{field.name}` is missing in {counted(rows, 'row')}",
        "Fill it in" + ", with 0 where no concept fits" * (field.type == "category"),
    )


def _about(table: str, cause: str, fix: str) -> Problem:
    return Problem(cause=f"Table `{table}`: {cause}.", fix=f"{fix}.")


def _unfit_fields(
    table: str, rows: pd.DataFrame, fields: dict[str, Field], released: list[str]
) -> Iterator[Problem]:
    for name in released:
        if why := fields[name].withheld if name in fields else "no field of this version":
            yield _about(
                table, f"`{name}` cannot leave in a CDM ({why})", "Give it the role `drop`"
            )
        elif (rows[name].dtype == object) != (fields[name].type == "category"):
            yield _about(
                table, f"`{name}` has the wrong type", f"Declare it as {fields[name].type}"
            )
        elif fields[name].type == "category":
            labels = rows[name].value_counts()
            if count := labels[~labels.index.astype(str).str.fullmatch(r"\d{1,15}")].sum():
                cause = f"`{name}` is no concept id in {counted(count, 'row')}"
                yield _about(table, cause, "Correct the data")
    for name, field in fields.items():
        if not field.required:
            continue
        if count := int(rows[name].isna().sum()) if name in rows else len(rows):
            yield missing_field(table, field, count)
        elif not (field.withheld or {name, f"{name}time"} & set(released)):
            yield _about(table, f"The required field `{name}` is not released", "Change its role")


def _broken_keys(table: str, rows: pd.DataFrame, persons: pd.Series) -> Iterator[Problem]:
    if (key := key_of(table)) in rows and (count := repeats(keys_of(rows, [key]))):
        cause = f"The key `{key}` repeats in {counted(count, 'row')}"
        yield _about(table, cause, "Remove the duplicates")
    if PERSON_ID in rows and (count := (~keys_of(rows, [PERSON_ID]).dropna().isin(persons)).sum()):
        cause = f"`{PERSON_ID}` matches no row of `person` in {counted(count, 'row')}"
        yield _about(table, cause, "Export all tables for the same persons")

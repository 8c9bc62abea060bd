"""A request from a table and the few things that a person has said about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.analyses.declaring import from_formulas
from gatekeeper.cohort.table import load_cohort, suggestion
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import NOT_STATED, ColumnSpec, Request, Source
from gatekeeper.core.schema import RELEASED_ROLES, Role
from gatekeeper.drafting.propose import propose_rules
from gatekeeper.drafting.propose.columns import kind_notes, suggest_columns
from gatekeeper.drafting.propose.kinds import refine_kinds
from gatekeeper.drafting.propose.roles import Suggestion
from gatekeeper.formats.parse import Parsed, parse


@dataclass(frozen=True)
class Choices:
    target: str | None = None
    patient_id: str | None = None
    quasi: Sequence[str] = ()
    sensitive: Sequence[str] = ()
    drop: Sequence[str] = ()
    one_row_per_patient: bool = False
    policy: str = "controlled-research"
    analysis: Sequence[str] = ()  # formulas, such as "cox: time, died ~ drug + age"


@dataclass(frozen=True)
class Draft:
    request: Request
    reasons: dict[str, str]  # why a column has its role, where that needs saying
    warnings: tuple[Problem, ...]


def compose(source: Source, choices: Choices, times: Sequence[str] = ()) -> Draft:
    """Draft a request, or raise InputError if it could not run. `times` order a patient's rows."""
    parsed = parse_for_draft(source, choices)
    predicted, analyses = from_formulas(choices.analysis, choices.target, list(parsed.types))
    choices = replace(choices, target=predicted)
    InputError.raise_if_any(_problems(choices, list(parsed.types)))
    outcomes = {predicted, *(analysis.outcomes[-1] for analysis in analyses)}
    suggested = suggest_columns(parsed)
    settled = {
        name: settle(name, found, choices, name in outcomes) for name, found in suggested.items()
    }
    if predicted and (target := settled[predicted]).spec.role not in RELEASED_ROLES:
        raise InputError(
            f"The target `{choices.target}` cannot be used: {target.reason}.",
            "Choose a column of numbers or labels that may be released.",
        )
    request = Request(
        data=parsed.settled(source),
        columns={name: found.spec for name, found in settled.items()},
        target=choices.target,
        analyses=analyses,
        one_row_per_patient=choices.one_row_per_patient,
        policy=choices.policy,
        purpose=NOT_STATED,
        recipient=NOT_STATED,
        legal_basis=NOT_STATED,
        ethics_reference=NOT_STATED,
    )
    # Read as a run will read it, so that the rules hold for the very same cells.
    table = load_cohort(request)
    whole = {*request.whole_columns, *times}
    columns = refine_kinds(request.columns, table.rows, table.patient_keys, whole)
    if columns != request.columns:
        request = request.model_copy(update={"columns": columns})
        table = load_cohort(request)
    rules = propose_rules(table.rows, table.patient_keys, table.schema)
    overruled = [
        Problem(
            cause=f"`{name}` was named as quasi-identifier or sensitive, but is left out: "
            f"{settled[name].reason}.",
            fix="To release it, change its role in the request.",
        )
        for name in (*choices.quasi, *choices.sensitive)
        if settled[name].spec.role not in RELEASED_ROLES
    ]
    return Draft(
        request.model_copy(update={"rules": tuple(rules)}),
        {name: found.reason for name, found in settled.items() if found.reason},
        tuple(dict.fromkeys((*table.warnings, *kind_notes(parsed, columns), *overruled))),
    )


def parse_for_draft(source: Source, choices: Choices) -> Parsed:
    """A column that stays behind keeps its type if it has one, but may be unreadable."""
    try:
        return parse(source)
    except InputError:
        withheld = [name for name in (choices.patient_id, *choices.drop) if name]
        if not withheld:
            raise
        return parse(source, dict.fromkeys(withheld, ColumnSpec(type="text", role="drop")))


def _problems(choices: Choices, names: list[str]) -> Iterator[Problem]:
    single = [name for name in (choices.target, choices.patient_id) if name is not None]
    named = (*single, *choices.quasi, *choices.sensitive, *choices.drop)
    for name in dict.fromkeys(named):
        if name not in names:
            fix = suggestion(name, names, "`gatekeeper inspect` lists the columns.")
            yield Problem(cause=f"The data has no column `{name}`.", fix=fix)
    for name in sorted(set(choices.quasi) & set(choices.sensitive)):
        yield Problem(
            cause=f"`{name}` is named both as a quasi-identifier and as sensitive.",
            fix="A column has one role: keep the one that an outsider is likelier to know.",
        )


def settle(name: str, found: Suggestion, choices: Choices, is_outcome: bool) -> Suggestion:
    """What a person said outranks a suggestion, except that it cannot release an identifier."""

    def given(role: Role, reason: str = found.reason) -> Suggestion:
        return Suggestion(found.spec.model_copy(update={"role": role}), reason)

    role = found.spec.role
    if name == choices.patient_id:
        return given("patient_id", "the patient id")
    if role == "patient_id":
        replaced = choices.patient_id or choices.one_row_per_patient
        return given("identifier", "it seems to hold record numbers") if replaced else found
    if name in choices.drop and role != "identifier":
        return given("drop", "dropped as asked")
    if role not in RELEASED_ROLES:
        return found
    if name in choices.quasi:
        return given("quasi")
    if name in choices.sensitive or (is_outcome and not choices.sensitive):
        return given("sensitive")
    # A birth date or a postcode is a quasi-identifier whether or not it was named as one.
    listed = {"quasi": choices.quasi, "sensitive": choices.sensitive}
    if listed.get(role) and not found.spec.coarsen:
        return given("other")
    return found

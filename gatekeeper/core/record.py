"""The record of a run. The report is rendered from it alone, and `verify` replays it.

It holds no patient value: only column names, counts, and aggregates over whole cells.
"""

from datetime import date, datetime
from typing import Literal

from gatekeeper.core.clinical_rules import RuleForm
from gatekeeper.core.codebook import Codebook
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.gate import Outcome
from gatekeeper.core.measurement import DetectionLimit, Finding, Measurement
from gatekeeper.core.policy import Policy
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.request import Effort, Language, Request
from gatekeeper.core.reuse import Basis, Reuse
from gatekeeper.core.schema import ColumnType, Role, TaskKind
from gatekeeper.core.usefulness import Usefulness

Verdict = Literal["pass", "fail", "inconclusive", "error", "not_assessed"]
RunStatus = Literal["released", "awaiting_signoff", "refused"]
# Reasons for which no candidate may be released, however it measures.
Obstacle = Literal[
    "control_not_caught",
    "no_holdout",
    "cohort_too_small",
    "release_cap",
    "attempt_cap",
    "epsilon_cap",
    "earlier_releases",
]


class Terms(Frozen):
    purpose: str
    recipient: str
    legal_basis: str
    ethics_reference: str
    conditions: tuple[str, ...] = ()


class ColumnTreatment(Frozen):
    name: str
    type: ColumnType
    role: Role
    coarsened: str | None = None
    pooled_categories: int = 0  # categories under the cell size
    changed_cells: int = 0  # training cells pooled or top-coded
    two_valued: bool = False  # so that it cannot be coarsened; in the dossier only


class PublicFacts(Frozen):
    """What a differentially private candidate took as known. Columns are named, values are not."""

    labels: tuple[str, ...] = ()
    ranges: tuple[str, ...] = ()
    decimals: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()  # limits, units, steps and codes
    row_count: bool = False
    unconfirmed_rules: int = 0  # in the request, but not marked public, and so not applied


class TableFacts(Frozen):
    """One of a cohort's linked tables."""

    name: str
    rows: int
    owner: str | None = None  # the table that its rows belong to; None for the patient
    repeats: bool = True  # false for a main table with one row a patient
    time: str | None = None
    constant: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    until: tuple[str, ...] = ()
    history_rules: tuple[RuleForm, ...] = ()


class CohortFacts(Frozen):
    rows: int  # after opt-outs; of linked data one a patient, as in all the counts of rows here
    patients: int
    opted_out: int | None  # patients; None without a list
    train_rows: int
    train_patients: int
    holdout_rows: int
    holdout_patients: int
    split_by: Literal["patient_id", "row", "supplied"]
    target: str | None = None
    task: TaskKind | None = None
    columns: tuple[ColumnTreatment, ...]  # a child table's are named `table.column`
    tables: tuple[TableFacts, ...] = ()  # of linked data, the main table first
    clinical_rules: tuple[str, ...] = ()  # as formulas over column names, without any value
    public_facts: PublicFacts | None = None  # where the report is about a DP candidate
    rule_forms: tuple[RuleForm | None, ...] = ()  # one for each of those
    fingerprint: str | None = None
    simulated: bool = False


class PrivacyBudget(Frozen):
    """An (ε, δ) guarantee for adding or removing one patient with up to so many rows."""

    epsilon: float
    delta: float
    rows_per_patient: int = 1


class FinalChoice(Frozen):
    """A candidate's rows as they leave: from the same draw, but chosen for the whole cohort."""

    figures: int  # the real means and associations that they were chosen to meet
    findings: tuple[Finding, ...] = ()  # the alarms and the declared estimates, on these very rows


class Candidate(Frozen):
    name: str  # the model's, with a suffix for a further ε or a refit
    model: str  # a catalogue name, or "external" for an audited file
    title: str
    in_study: bool = True
    rung: int = 0  # its step on the privacy ladder
    budget: PrivacyBudget | None = None
    # Screening can fail a candidate; only a full audit can pass it.
    stage: Literal["crashed", "screened", "audited"]
    error: str | None = None
    rows: int | None = None
    changed_cells: int = 0  # by cleaning and by the clinical rules
    # Rows that still break a clinical rule. A DP candidate is held to the public rules only.
    rule_breaks: int = 0
    notes: tuple[str, ...] = ()  # what was repaired in an outside file
    measurements: tuple[Measurement, ...] = ()
    findings: tuple[Finding, ...] = ()
    effort: Effort | None = None  # its training budget: below the run's if it lost the race
    rows_asked: int | None = None  # set where it has fewer rows, in order to leak less
    provisional: bool = False  # it has not met the informed attacker, so it cannot pass
    rehearsal: Rehearsal | None = None
    figures: int = 0  # the members' means and associations that its rows were chosen to meet
    final: FinalChoice | None = None
    seconds: dict[str, float] = {}

    @property
    def is_refit(self) -> bool:
        return any(f"-{change}" in self.name for change in ("figures", "refit", "rows"))

    @property
    def detection_limit(self) -> DetectionLimit | None:
        """Of the rows that leave."""
        findings = self.final.findings if self.final else self.findings
        return next((f.detection_limit for f in findings if f.detection_limit), None)


class PlantedRuns(Frozen):
    """Runs of members' rows that were planted in the history tables, and what the search found."""

    marked: bool  # with made-up measurements, since the runs did not stand out without
    finding: Finding


class Control(Frozen):
    """A leak planted in this very table, which the gate has to catch."""

    leak: str
    share: float  # of the training patients that it exposes
    findings: tuple[Finding, ...]
    histories: PlantedRuns | None = None  # has to be caught as well


class TrustCheck(Frozen):
    check: Literal["variance", "opposition", "agreement", "stability", "scaling"]
    value: float
    threshold: float
    passed: bool


class Components(Frozen):
    """The principal components of the screening scores. Privacy is positive on the first."""

    explained: tuple[float, float]
    positions: dict[str, tuple[float, float]]  # by candidate
    loadings: dict[str, float]  # on PC1, by metric


class Ranking(Frozen):
    method: Literal["pc1", "full"]
    reason: str | None = None  # why the shortcut was not taken
    cause: Literal["requested", "too_few_candidates", "untrusted"] | None = None
    screening_metrics: tuple[str, ...] = ()
    components: Components | None = None
    checks: tuple[TrustCheck, ...] = ()
    order: tuple[str, ...] = ()  # best first
    scores: dict[str, float] = {}  # the policy's score of each fully measured candidate
    extra_risks: dict[str, float] = {}  # of standing candidates that are measurably riskier


class EarlierRelease(Frozen):
    run_id: str
    date: date
    recipient: str
    policy: str
    shared_patients: int
    epsilon: float | None = None
    withdrawn: bool = False
    basis: Basis = "new"  # a reissue is listed only where its report printed further real figures
    # Each is None where the ledger does not know it.
    rows: int | None = None
    model: str | None = None
    membership_upper: float | None = None  # of that file alone


class History(Frozen):
    """What the site's ledger knew of these patients before this run."""

    releases: tuple[EarlierRelease, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()  # the places of releases that have the same patients
    unknown: int = 0  # further files, whose patients the ledger cannot compare with these
    # Each of these is the largest total over the cohort's patients.
    release_count: int = 0
    attempts: int = 0
    epsilon: float = 0


class Assessment(Frozen):
    verdict: Verdict
    outcomes: tuple[Outcome, ...] = ()
    # A bar that the policy puts on this candidate apart from its measurements.
    barred: Literal["dp_required", "epsilon_cap", "clinical_rules"] | None = None


class Decision(Frozen):
    status: RunStatus  # when the report was sealed; sign-off adds signatures, not a new record
    selected: str | None
    assessments: dict[str, Assessment]  # by candidate
    control: tuple[Outcome, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    patients_needed: int | None = None


class ReleasedFile(Frozen):
    name: str
    sha256: str
    rows: int
    columns: int


class Record(Frozen):
    version: Literal[1, 2, 3] = 3
    edition: Literal["dossier", "shareable"] = "dossier"
    kind: Literal["run", "audit"] = "run"
    run_id: str
    inputs: str | None = None  # a keyed digest of the data, request, policy, options and version
    created: datetime
    expires: date
    language: Language = "en"
    hospital: str
    trial: bool
    terms: Terms
    request: Request | None  # None in the shareable edition
    policy: Policy
    unasked: tuple[str, ...] = ()  # the usefulness rules for which the request had no use
    effort: Effort
    seed: int | None  # None in the shareable edition
    cohort: CohortFacts
    history: History = History()
    reuse: Reuse | None = None  # with an extension, the cohort and candidates are the newcomers'
    candidates_tried: int
    alpha: float  # the error rate of each bound: 5% shared among the candidates the run may try
    baseline: tuple[Measurement, ...] = ()  # real rows, scored as if synthetic
    control: Control | None = None
    candidates: tuple[Candidate, ...]
    ranking: Ranking
    decision: Decision
    usefulness: Usefulness | None = None  # of the selected candidate, else of the nearest miss
    usefulness_of: str | None = None
    file: ReleasedFile | None = None
    files: tuple[ReleasedFile, ...] = ()  # every data file, `file` first; empty in version 1
    codebook: Codebook | None = None
    seconds: dict[str, float] = {}
    versions: dict[str, str] = {}

    @property
    def basis(self) -> Basis:
        return self.reuse.basis if self.reuse else "new"

    @property
    def data_files(self) -> tuple[ReleasedFile, ...]:
        return self.files or ((self.file,) if self.file else ())

    def candidate(self, name: str) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.name == name)

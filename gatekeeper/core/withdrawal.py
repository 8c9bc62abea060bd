"""What a hospital states under its seal when it takes a release back, or turns one down."""

from datetime import date, datetime
from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Language

ATTACHMENT = "withdrawal.json"


class _AboutRun(Frozen):
    version: Literal[1] = 1
    run_id: str
    hospital: str
    trial: bool
    language: Language = "en"
    recipient: str
    purpose: str
    policy: str
    decided: date  # the day of the run


class Notice(_AboutRun):
    """A withdrawal, for the recipient. The reason stays in the ledger: it may name a patient."""

    withdrawn: datetime
    file_sha256: str | None  # of the release's first data file


class Rejection(_AboutRun):
    """An officer's rejection, for the page that then stands in the dossier's place."""

    name: str
    role: str
    rejected: datetime
    reason: str

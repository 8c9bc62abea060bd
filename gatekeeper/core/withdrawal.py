"""What a hospital tells the recipient of a release that it takes back.

It names the release alone. The reason stays in the ledger, since it may speak of a patient.
"""

from datetime import date, datetime
from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Language

ATTACHMENT = "withdrawal.json"


class Notice(Frozen):
    version: Literal[1] = 1
    run_id: str
    hospital: str
    trial: bool
    language: Language = "en"
    recipient: str
    purpose: str
    policy: str
    decided: date  # the day of the run
    withdrawn: datetime
    file_sha256: str | None  # of the release's first data file

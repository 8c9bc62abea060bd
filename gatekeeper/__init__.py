"""Decides whether a synthetic version of a patient table may leave the hospital.

    import gatekeeper

    result = gatekeeper.run("request.yaml", out="run", site="site")
    print(result.status, result.file, result.report)

The names below are the whole supported interface. They load on first use, so that importing the
package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "1.1.0"

_HOMES = {
    "Event": "pipeline.events",
    "GatekeeperError": "core.errors",
    "InputError": "core.errors",
    "Options": "execution.options",
    "Outlook": "pipeline.preflight",
    "Record": "core.record",
    "Run": "pipeline.run",
    "Verification": "release.verify",
    "VerificationError": "core.errors",
    "audit": "pipeline.run",
    "check": "pipeline.preflight",
    "run": "pipeline.run",
    "verify": "release.verify",
}

if TYPE_CHECKING:
    from gatekeeper.core.errors import GatekeeperError as GatekeeperError
    from gatekeeper.core.errors import InputError as InputError
    from gatekeeper.core.errors import VerificationError as VerificationError
    from gatekeeper.core.record import Record as Record
    from gatekeeper.execution.options import Options as Options
    from gatekeeper.pipeline.events import Event as Event
    from gatekeeper.pipeline.preflight import Outlook as Outlook
    from gatekeeper.pipeline.preflight import check as check
    from gatekeeper.pipeline.run import Run as Run
    from gatekeeper.pipeline.run import audit as audit
    from gatekeeper.pipeline.run import run as run
    from gatekeeper.release.verify import Verification as Verification
    from gatekeeper.release.verify import verify as verify
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'gatekeeper' has no attribute {name!r}")
        return getattr(importlib.import_module(f"gatekeeper.{_HOMES[name]}"), name)

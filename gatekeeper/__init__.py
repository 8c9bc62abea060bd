"""Decides whether a synthetic version of a patient table may leave the hospital.

    import gatekeeper

    result = gatekeeper.run("request.yaml", out="run", site="site")
    print(result.status, result.file, result.report)

The names below are the whole supported interface. They load on first use, so that importing the
package costs nothing.
"""

from typing import TYPE_CHECKING

from gatekeeper.core.version import __version__ as __version__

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
        """Load the name's module. Verifying needs none of the libraries that a run does."""
        match name:
            case "GatekeeperError" | "InputError" | "VerificationError":
                import gatekeeper.core.errors as home
            case "Record":
                import gatekeeper.core.record as home
            case "Verification" | "verify":
                import gatekeeper.release.verify as home
            case "Options":
                import gatekeeper.execution.options as home
            case "Event":
                import gatekeeper.pipeline.events as home
            case "Outlook" | "check":
                import gatekeeper.pipeline.preflight as home
            case "Run" | "audit" | "run":
                import gatekeeper.pipeline.run as home
            case _:
                raise AttributeError(f"module 'gatekeeper' has no attribute {name!r}")
        return getattr(home, name)

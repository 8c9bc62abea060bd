"""An error, for a person and for a script."""

from typing import Any

from gatekeeper.core.errors import GatekeeperError, VerificationError


def failure_text(error: GatekeeperError) -> str:
    label = "Not valid" if isinstance(error, VerificationError) else "Error"
    return "\n".join(
        f"{label}: {problem.cause}" + (f"\n  Fix: {problem.fix}" if problem.fix else "")
        for problem in error.problems
    )


def failure_document(error: GatekeeperError) -> dict[str, Any]:
    return {
        "status": "invalid" if isinstance(error, VerificationError) else "error",
        "exit_code": error.exit_code,
        "error": str(error),
        "problems": [problem.model_dump() for problem in error.problems],
    }

"""A hospital's logo and template overrides. Its name comes from the record."""

from dataclasses import dataclass
from pathlib import Path

from gatekeeper.core.errors import Problem


@dataclass(frozen=True)
class Branding:
    logo: Path | None = None
    templates: Path | None = None


def problems(branding: Branding) -> list[Problem]:
    found = []
    if branding.logo and not branding.logo.is_file():
        found.append(Problem(cause=f"The logo {branding.logo} is missing.", fix="Fix its path."))
    return found

"""Where the shipped policies and templates are, in a wheel and in a checkout."""

from pathlib import Path
from typing import Literal


def folder(name: Literal["policies", "templates"]) -> Path:
    package = Path(__file__).parent
    installed = package / "_shipped" / name
    return installed if installed.is_dir() else package.parent / name

"""The flags that `run`, `audit` and `check` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.cli.reply import add_site

if TYPE_CHECKING:
    from gatekeeper.execution.options import Options


def add_judging(parser: argparse.ArgumentParser) -> None:
    add_site(parser)
    parser.add_argument("--policy", metavar="NAME|FILE", help="in place of the request's policy")
    parser.add_argument("--workers", type=int, metavar="N", help="default: one a core")


def add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--effort", choices=["quick", "standard", "full"], help="default: standard")
    add("--models", type=_names, metavar="A,B", help="default: all")
    add("--ranking", choices=["auto", "full"], help="full measures everything on every candidate")
    add("--device", choices=["cpu", "cuda"], help="for the neural models (default: cpu)")


def add_working(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    add("--seed", type=int, metavar="N", help="default: 0; it moves neither split nor DP noise")
    add("--keep-work", action="store_true", help="keep the patient-level files in RUN/work")
    add("--time-limit", type=float, metavar="SECONDS", help="for one step of one candidate")
    add("--memory-limit", type=float, metavar="GB", help="for one worker")
    add("--scheduler", metavar="ADDRESS", help="run the tasks on this Dask cluster")
    add("--log", type=Path, metavar="FILE", help="append the run's events as JSON lines")


def options_from(arguments: argparse.Namespace) -> "Options":
    from pydantic import ValidationError

    from gatekeeper.core.errors import InputError
    from gatekeeper.execution.options import Options

    given = {name: getattr(arguments, name, None) for name in Options.model_fields}
    try:
        return Options.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        flag = "--" + str(first["loc"][0]).replace("_", "-")
        raise InputError(f"{flag} is out of range.", f"{first['msg']}.") from None


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())

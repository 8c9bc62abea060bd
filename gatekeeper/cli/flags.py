"""The flags that several commands share."""

import os
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click import Choice, option

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")
Decorator = Callable[[Any], Any]

# For completion only: what a path must be is checked where it is used, with a fix in the message.
PATH = click.Path(path_type=Path, readable=False)


def together(*flags: Decorator) -> Decorator:
    return lambda function: reduce(lambda done, flag: flag(done), reversed(flags), function)


def _names(context: click.Context, flag: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


site = option("--site", type=PATH, metavar="DIR", help="The site (default: $GATEKEEPER_SITE).")
judging = together(
    site,
    option("--policy", metavar="NAME|FILE", help="In place of the request's policy."),
    option("--workers", type=int, metavar="N", help="Default: one a core."),
)
training = together(
    option("--effort", type=Choice(["quick", "standard", "full"]), help="Default: standard."),
    option("--models", callback=_names, metavar="A,B", help="Default: all."),
    option("--ranking", type=Choice(["auto", "full"]), help="With full, every metric on all."),
    option("--full-budgets", is_flag=True, help="No race: train every model in full."),
    option("--fresh", is_flag=True, help="Train anew, although an approved file could serve."),
    option("--device", type=Choice(["cpu", "cuda"]), help="For the neural models (default: cpu)."),
)
working = together(
    option("--out", type=PATH, required=True, metavar="RUN", help="The run's folder."),
    option("--seed", type=int, metavar="N", help="Default: 0. Moves neither split nor DP noise."),
    option("--keep-work", is_flag=True, help="Keep the patient-level files in RUN/work."),
    option("--time-limit", type=float, metavar="SECONDS", help="For one step of one candidate."),
    option("--memory-limit", type=float, metavar="GB", help="For one worker."),
    option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask cluster."),
    option("--log", type=PATH, metavar="FILE", help="Append the run's events as JSON lines."),
)
# Each is the request's setting of that name, and is needed only where a message asks for it.
reading = together(
    click.argument("path", type=click.Path(readable=False), metavar="DATA"),
    option("--sheet", metavar="NAME", help="Of a workbook."),
    option("--encoding", metavar="NAME", help="Such as cp1252."),
    option("--delimiter", type=lambda c: c.replace(r"\t", "\t"), metavar="CHAR", help=r"Or \t."),
    option("--header-row", type=int, metavar="N", help="Counted from 1."),
    option("--decimal", type=Choice([".", ","]), help="The decimal sign."),
    option("--date-order", type=Choice(["dmy", "mdy", "ymd"])),
    option("--last-year", type=int, metavar="YEAR", help="The latest a two-digit year can mean."),
    option("--missing", multiple=True, metavar="TEXT", help="A further spelling of no value."),
    option("--not-missing", multiple=True, metavar="TEXT", help="A label that is a value here."),
    option("--duplicate-headers", type=Choice(["refuse", "number"])),
    option("--unreadable", type=Choice(["refuse", "gap"]), help="For a cell that does not fit."),
)


def as_model(model: type[Model], flags: dict[str, Any]) -> Model:
    """The flags that are fields of `model`, checked by it."""
    from pydantic import ValidationError

    from gatekeeper.core.errors import InputError

    given = {k: v for k, v in flags.items() if k in model.model_fields and v not in (None, ())}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{spelt(first['loc'][:1])} is not valid.", f"{first['msg']}.") from None


def spelt(names: Any) -> str:
    return ", ".join(f"--{name}".replace("_", "-") for name in names)


def named_site() -> Path | None:
    """The site named after the command, after its group, or in the environment."""
    context = click.get_current_context()
    named = context.params.get("site") or (context.parent and context.parent.params.get("site"))
    named = named or os.environ.get("GATEKEEPER_SITE")
    return Path(named) if named else None


def site_folder() -> Path:
    from gatekeeper.core.errors import InputError

    if folder := named_site():
        return folder
    raise InputError(
        "No site folder was named.",
        "Pass --site DIR or set GATEKEEPER_SITE. "
        "`gatekeeper setup --site DIR --trial` makes one to try things with.",
    )

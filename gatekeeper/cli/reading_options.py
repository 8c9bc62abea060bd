"""The flags that `inspect` and `init` share: the data, and how to read it."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatekeeper.core.request import Source


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="DATA", help="CSV, Excel, Parquet, SPSS, Stata or SAS")
    add = parser.add_argument_group(
        "reading", "Needed only where a message asks. Each is the request's setting of that name."
    ).add_argument
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--encoding", metavar="NAME", help="such as cp1252")
    add("--delimiter", type=lambda text: text.replace(r"\t", "\t"), metavar="CHAR", help=r"or \t")
    add("--header-row", type=int, metavar="N", help="counted from 1")
    add("--decimal", choices=[".", ","], metavar="SIGN", help="a point or a comma")
    add("--date-order", choices=["dmy", "mdy", "ymd"])
    add("--last-year", type=int, metavar="YEAR", help="the latest that a two-digit year can mean")
    add("--missing", action="append", metavar="TEXT", help="a further spelling of a gap")
    add("--not-missing", action="append", metavar="TEXT", help="a label that is no gap here")
    add("--duplicate-headers", choices=["refuse", "number"])
    add("--unreadable", choices=["refuse", "gap"], help="for a cell that does not fit its column")


def source_from(arguments: argparse.Namespace) -> "Source":
    from pydantic import ValidationError

    from gatekeeper.core.errors import InputError
    from gatekeeper.core.request import Source

    given = {name: getattr(arguments, name, None) for name in Source.model_fields}
    try:
        return Source.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        flag = "--" + str(first["loc"][0]).replace("_", "-")
        raise InputError(f"{flag} is not valid.", f"{first['msg']}.") from None

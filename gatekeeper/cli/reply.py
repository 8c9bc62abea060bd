"""What a command hands back, and the arguments that commands share.

A module in `commands/` has `register(commands)`, which calls `add_command` for each of its
commands. It imports anything heavier than the standard library inside the handler.
"""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[Any]"


@dataclass(frozen=True)
class Reply:
    document: dict[str, Any]  # printed under --json
    text: str  # printed otherwise
    exit_code: int = 0


def add_command(
    commands: Commands, name: str, summary: str, handler: Callable[[argparse.Namespace], Reply]
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--json",
        action="store_true",
        default=argparse.SUPPRESS,
        help="print one JSON document on stdout, and never prompt",
    )
    parser.set_defaults(handler=handler)
    return parser


def add_site(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--site",
        type=Path,
        metavar="DIR",
        default=os.environ.get("GATEKEEPER_SITE") or None,
        help="the site folder (default: $GATEKEEPER_SITE)",
    )


def site_folder(arguments: argparse.Namespace) -> Path:
    from gatekeeper.core.errors import InputError

    if arguments.site is None:
        raise InputError(
            "No site folder was named.",
            "Pass --site DIR or set GATEKEEPER_SITE. "
            "`gatekeeper setup --site DIR --trial` makes one to try things with.",
        )
    return Path(arguments.site)


def may_prompt(arguments: argparse.Namespace) -> bool:
    return not arguments.json and sys.stdin.isatty() and sys.stderr.isatty()

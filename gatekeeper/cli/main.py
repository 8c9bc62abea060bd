"""The entry point: parses arguments, runs one command, and turns its end into an exit code."""

import argparse
import importlib
import json
import pkgutil
from collections.abc import Sequence

from gatekeeper.cli import commands


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gatekeeper")
    parser.add_argument("--json", action="store_true")
    group = parser.add_subparsers(required=True)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(group)
    arguments = parser.parse_args(argv)
    from gatekeeper.core.errors import GatekeeperError

    try:
        reply = arguments.handler(arguments)
    except GatekeeperError as error:
        print(error)
        return error.exit_code
    print(json.dumps(reply.document) if arguments.json else reply.text)
    return int(reply.exit_code)

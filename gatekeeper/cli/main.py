"""The entry point: parses arguments, runs one command, and turns its end into an exit code."""

import argparse
import importlib
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from gatekeeper import __version__

# In the order in which a new user meets them.
_COMMANDS = "demo setup inspect init check run signoff verify policy ledger purge study"
_EXIT_CODES = """exit codes:
  0  done: released, or passed and waiting for sign-off
  1  internal fault
  2  bad usage or input
  3  refused: no candidate passed
  4  verification failed"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from gatekeeper.core.errors import InputError

        raise InputError(f"{self.prog}: {message}.", f"See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    as_json = "--json" in words
    # The workers have the cores; threads in this process would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    earlier_handler = signal.signal(signal.SIGTERM, _interrupt)
    try:
        arguments = _parser().parse_args(words)
        with warnings.catch_warnings(action="ignore"):  # a library's can quote a patient's value
            reply = arguments.handler(arguments)
    except KeyboardInterrupt as interruption:
        message = "Stopped. Run the same command again to go on from here."
        print(message, file=sys.stderr)
        if as_json:
            print(json.dumps({"status": "interrupted"}))
        return 128 + (interruption.args[0] if interruption.args else signal.SIGINT)
    except Exception as caught:  # noqa: BLE001  (a traceback could quote a patient's value)
        from gatekeeper.cli.failure import failure_document, failure_text
        from gatekeeper.core.errors import explain

        error = explain(caught)
        print(failure_text(error), file=sys.stderr)
        if as_json:
            print(json.dumps(failure_document(error)))
        return error.exit_code
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    print(json.dumps(reply.document, default=str) if as_json else reply.text)
    return int(reply.exit_code)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gatekeeper",
        description="Is there a synthetic version of this patient table that is safe and useful "
        "enough to leave the hospital? Start with `gatekeeper demo`.",
        epilog=_EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gatekeeper {__version__}")
    parser.add_argument("--json", action="store_true", help="print one JSON document on stdout")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS.split():
        importlib.import_module(f"gatekeeper.cli.commands.{name}").register(commands)
    return parser


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt(number)

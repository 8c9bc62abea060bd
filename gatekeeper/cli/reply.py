"""What a command hands back, and how that, or an error, becomes output and an exit code.

A command imports anything heavier than click inside its function, so that `--help` stays quick.
"""

import gc
import getpass
import io
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import click

if TYPE_CHECKING:
    from gatekeeper.core.errors import GatekeeperError

# What a terminal would obey instead of showing: control codes, and changes of writing direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Reply:
    document: dict[str, Any]  # printed under --json
    text: str  # printed otherwise
    exit_code: int = 0


class Command(click.Command):
    """A command whose function returns a `Reply`. It takes --json wherever that stands."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.context_settings.update(help_option_names=["-h", "--help"], max_content_width=100)
        meaning = "Print one JSON document on stdout, and never prompt."
        self.params.append(click.Option(["--json"], is_flag=True, expose_value=False, help=meaning))

    def main(self, args: Sequence[str] | None = None, *rest: Any, **extra: Any) -> NoReturn:
        words = list(sys.argv[1:] if args is None else args)
        as_json = "--json" in words
        # The workers have the cores; threads in this process would only compete with them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Laying out a report makes millions of objects, and little garbage.
        gc.set_threshold(50_000)
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter
            sys.stdout.reconfigure(errors="backslashreplace")
        earlier_handler = signal.signal(signal.SIGTERM, _interrupt)
        try:
            with warnings.catch_warnings(action="ignore"):  # a library's can quote a patient
                extra |= {"standalone_mode": False, "obj": {"json": as_json}}
                reply, stream = super().main(words, *rest, **extra), sys.stdout
        except Exception as error:  # noqa: BLE001  (a traceback could quote a patient's value)
            reply, stream = _ended_by(error), sys.stderr
        finally:
            signal.signal(signal.SIGTERM, earlier_handler)
        if not isinstance(reply, Reply):  # click has answered --help or --version
            sys.exit(reply)
        if stream is sys.stderr or not as_json:
            say(reply.text, stream)
        if as_json:
            say(json.dumps(reply.document, default=str), sys.stdout)
        sys.exit(reply.exit_code)


class Group(Command, click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # as they were given, not by the alphabet


def say(text: str, stream: TextIO) -> None:
    """Print text. A reader that has left, as `head` does, is no fault and stops no run."""
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    """Spell out control codes, so that nobody's text can redraw the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def labelled(facts: Iterable[tuple[str, object]]) -> list[str]:
    """Return one line for each fact. A line break in a value cannot pose as another fact."""
    return [f"  {label:<13} {one_line(value)}" for label, value in facts]


def one_line(value: object) -> str:
    return " ".join(str(value).split())


def wants_json() -> bool:
    return bool(click.get_current_context().obj["json"])


def asker() -> Callable[[str], str] | None:
    """Return the way to ask for a passphrase, if a person is there to answer."""
    at_terminal = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    return getpass.getpass if at_terminal and not wants_json() else None


def failure(error: "GatekeeperError") -> Reply:
    invalid = error.exit_code == 4
    document = {
        "status": "invalid" if invalid else "error",
        "exit_code": error.exit_code,
        "error": str(error),
        "problems": [problem.model_dump() for problem in error.problems],
    }
    lines = (
        f"{'Not valid' if invalid else 'Error'}: {p.cause}" + (f"\n  Fix: {p.fix}" if p.fix else "")
        for p in error.problems
    )
    return Reply(document, "\n".join(lines), error.exit_code)


def _ended_by(error: Exception) -> Reply:
    from gatekeeper.core.errors import InputError, explain

    if isinstance(error, click.Abort):
        number = next(iter(getattr(error.__cause__, "args", ())), None)
        return Reply(
            {"status": "interrupted"},
            "Stopped. Run the same command again to go on from here.",
            128 + (number if isinstance(number, int) else signal.SIGINT),
        )
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "gatekeeper"
        error = InputError(f"{command}: {error.format_message()}", f"See `{command} --help`.")
    return failure(explain(error))


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)

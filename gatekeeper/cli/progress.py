"""A run's events on stderr: bars on a terminal, otherwise one line each. And in a log file."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from gatekeeper.cli.reply import printable, say, wants_json
from gatekeeper.pipeline.events import Event, Listener


@contextmanager
def watching(log: Path | None) -> Iterator[Listener]:
    with ExitStack() as stack:
        if sys.stderr.isatty():
            listeners = [stack.enter_context(_bars())]
        else:
            listeners = [_json_lines(sys.stderr) if wants_json() else _plain_line]
        if log:
            listeners.append(_json_lines(stack.enter_context(log.open("a", encoding="utf-8"))))

        def tell_all(event: Event) -> None:
            for listener in listeners:
                listener(event)

        yield tell_all


def _json_lines(stream: TextIO) -> Listener:
    def write(event: Event) -> None:
        line = {"time": datetime.now(UTC).isoformat(timespec="seconds"), **asdict(event)}
        say(json.dumps(line), stream)

    return write


def _plain_line(event: Event) -> None:
    count = f" {event.done}/{event.total}" if event.total else ""
    warning = "Warning: " if event.level == "warning" else ""
    say(f"[{event.stage}{count}] {warning}{event.message}", sys.stderr)


@contextmanager
def _bars() -> Iterator[Listener]:
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.fields[stage]:<8}"),
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False),
    )
    shown: dict[str, progress.TaskID] = {}

    def show(event: Event) -> None:
        message = printable(event.message)
        if event.level == "warning":
            bars.console.print(f"Warning: {message}")
        elif event.total is None:
            bars.console.print(message)
        if event.total is not None:
            if event.stage not in shown:
                shown[event.stage] = bars.add_task("", stage=event.stage)
            label = message if event.level == "info" else ""
            bars.update(
                shown[event.stage], completed=event.done, total=event.total, description=label
            )

    with bars:
        yield show

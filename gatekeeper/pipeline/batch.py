"""Several requests in one call, as a timer makes them. One that fails does not stop the rest."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path

from gatekeeper.core.errors import GatekeeperError, InputError, explain
from gatekeeper.execution.options import Options
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import lock
from gatekeeper.pipeline import repeats
from gatekeeper.pipeline.events import Event, Listener
from gatekeeper.pipeline.inputs import Inputs, inputs_to_generate
from gatekeeper.pipeline.reuse.extension import Deferred
from gatekeeper.pipeline.run import Run, announced, conclude
from gatekeeper.release import publish


def run_all(
    requests: Sequence[Path],
    out: Path,
    site: Path,
    options: Options,
    listener: Listener,
    dated: bool,
) -> Iterator[tuple[Path, Run | Deferred | GatekeeperError]]:
    """Run each request in `out/NAME`, or in `out/DATE/NAME`, where NAME is its file's stem."""
    if len({request.stem for request in requests}) < len(requests):
        raise InputError(
            "Two requests have the same file name, and so would share a folder.",
            "Rename one of them.",
        )

    def one(request: Path) -> Run | Deferred:
        inputs = inputs_to_generate(request, site, options)
        folder = _dated_folder(out, request.stem) if dated else out / request.stem
        return (_earlier_run(inputs) if dated else None) or conclude(inputs, folder, listener)

    for request in requests:
        listener(Event("read", f"Reading {request} and its data"))
        try:
            yield request, announced(partial(one, request), request, site, listener)
        except Exception as error:  # noqa: BLE001  (a request's edge, where a failure is recorded)
            yield request, explain(error)


def _earlier_run(inputs: Inputs) -> Run | None:
    """A finished run on the very same inputs that still stands, anywhere on this site."""
    digest, site, options = inputs.digest, inputs.site, inputs.options
    for entered in repeats.ledger_digests(digest, options):
        if found := publish.find_finished(site, entered):
            _, folder, status = found
            with lock(folder):
                record = publish.read_record(folder)
                if not options.keep_work:
                    Workspace.of(folder).remove()
            if record and repeats.still_stands(record, digest, site, options):
                return Run(folder, status, record, unchanged=True)
    return None


def _dated_folder(out: Path, name: str) -> Path:
    """A run that an earlier night left unfinished, or else a new folder for today."""
    for day in sorted(out.glob("????-??-??"), reverse=True):
        for folder in _numbered(day, name):
            if not folder.exists():
                break
            if Workspace.of(folder).folder.exists() and publish.state(folder) is None:
                return folder
    today = _numbered(out / date.today().isoformat(), name)
    return next(folder for folder in today if not folder.exists())


def _numbered(day: Path, name: str) -> Iterator[Path]:
    return (day / (name if number == 1 else f"{name}.{number}") for number in count(1))

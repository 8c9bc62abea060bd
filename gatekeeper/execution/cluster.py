"""The same steps on Dask distributed. Only paths and results cross the network: every Dask worker
must see the run's folder at the same path."""

import ipaddress
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gatekeeper.core.errors import InputError
from gatekeeper.core.version import __version__
from gatekeeper.execution.options import Options
from gatekeeper.execution.worker_process import WorkerProcess, failure
from gatekeeper.execution.workspace import Workspace

_PATIENCE = 120  # seconds, for a cluster that starts its workers on demand
# On a Dask worker: the process that each of its threads uses for each run.
_processes: dict[tuple[Path, int], WorkerProcess] = {}


def require_tls_off_loopback(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        host = parts.hostname or ""
        if parts.scheme == "tls" or host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    except ValueError:
        pass
    raise InputError(
        "A scheduler on another machine must be reached over TLS.",
        "Give its address as tls://HOST:PORT, and set Dask's distributed.comm.tls settings.",
    )


def _connect(options: Options) -> Any:
    assert options.scheduler
    require_tls_off_loopback(options.scheduler)
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask, which is not installed.",
            "Install gatekeeper with its `cluster` extra.",
        ) from None
    try:
        return Client(options.scheduler, timeout=15, set_as_default=False)
    except (OSError, TypeError, ValueError):
        raise InputError(
            f"The scheduler at {options.scheduler} cannot be reached.",
            "Check that it is running, its address, and Dask's distributed.comm.tls settings.",
        ) from None


@contextmanager
def workers(work: Workspace, options: Options) -> Iterator[Callable[[bytes], str]]:
    with _connect(options) as client:
        try:
            yield lambda step: _execute(client, step, work, options)
        finally:  # this run's processes hold patient rows in memory
            client.run(_close, str(work.scratch), on_error="ignore")


def _execute(client: Any, step: bytes, work: Workspace, options: Options) -> str:
    """Run a step somewhere on the cluster. Dask moves it if its worker is lost."""
    from distributed import KilledWorker

    arguments = (step, str(work.scratch), options.model_dump_json(), __version__)
    future = client.submit(_run, *arguments, pure=False)
    try:
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=_PATIENCE)
            if not client.nthreads():
                raise InputError(
                    f"The scheduler at {options.scheduler} has no worker.",
                    "Start one with `dask worker`, and run the same command again: it resumes.",
                )
    except KilledWorker:
        return failure("Every Dask worker that took it was lost.")
    except LookupError:
        raise InputError(
            "A Dask worker cannot see the run's folder, or has another version of gatekeeper.",
            "Put --out on a file system that all workers share, and install one version on all.",
        ) from None


def _run(step: bytes, folder: str, options_json: str, version: str) -> str:
    scratch, options = Path(folder), Options.model_validate_json(options_json)
    if version != __version__ or not scratch.is_dir():
        raise LookupError
    process = _processes.setdefault((scratch, threading.get_ident()), WorkerProcess(scratch))
    return process.run(step, options.seconds_allowed(), options.gb_allowed())


def _close(scratch: str) -> None:
    for key in [key for key in list(_processes) if key[0] == Path(scratch)]:
        _processes.pop(key).close()

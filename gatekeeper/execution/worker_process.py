"""One worker process, seen from outside: started on demand, and killed when it passes a limit.

A worker has one step at a time and stays for the next, so that imports, compilation and the
real-data baselines are paid for once. A crash or a hang costs that one step.
"""

import contextlib
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from gatekeeper.execution.step import Result

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
# A large table's freed columns go back to the system, instead of staying with the allocator.
_MEMORY_SETTINGS = {
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
# Compiled code holds no patient data. numba keeps it beside the bytecode if it may write there.
_FOLDER_SETTINGS = (
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "MPLCONFIGDIR",
    "JOBLIB_TEMP_FOLDER",
)


def failure(reason: str) -> str:
    return Result[None](error=reason).model_dump_json()


class WorkerProcess:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self.started = 0.0  # its last step

    @property
    def gb(self) -> float:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process := self._process:
                return psutil.Process(process.pid).memory_info().rss / 1e9
        return 0

    def run(
        self, step: bytes, seconds: float, gb: float, meanwhile: Callable[[], None] = lambda: None
    ) -> str:
        """Run a pickled step, and return its result as JSON."""
        if self._closed:
            return failure("The run was stopped.")
        if self._process is None or self._process.poll() is not None:
            self._process = self._start()
        process = self._process
        assert process.stdin and process.stdout
        self.started = time.monotonic()
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(b"%d\n%b" % (len(step), step))
            process.stdin.flush()
            while not select.select([process.stdout], [], [], 0.2)[0]:
                meanwhile()
                if self._closed:
                    return self._lose("The run was stopped.")
                if time.monotonic() - self.started > seconds:
                    return self._lose(f"It passed the time limit of {seconds:g} s (--time-limit).")
                if self.gb > gb:
                    return self._lose(
                        f"It passed the memory limit of {gb:.2g} GB (--memory-limit)."
                    )
        answer = process.stdout.readline()
        if not answer.endswith(b"\n"):
            return self._lose(f"Its worker process ended with status {process.wait()}.")
        return answer.decode()

    def close(self) -> None:
        """End the process for good. Another thread may be in `run`."""
        self._closed = True
        if process := self._process:
            process.kill()
            process.wait()

    def _lose(self, reason: str) -> str:
        if process := self._process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()
        self._process = None
        return failure(reason)

    def _start(self) -> subprocess.Popen[bytes]:
        settings = (
            os.environ
            | dict.fromkeys(_THREAD_SETTINGS, "1")
            | _MEMORY_SETTINGS
            | dict.fromkeys(_FOLDER_SETTINGS, str(self._scratch))
            # With another HOME, a per-user installation would be out of sight.
            | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)}
            | {"PYTHONHASHSEED": "0"}
        )
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "gatekeeper.execution.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # libraries' warnings and tracebacks can quote rows
            cwd=self._scratch,
            env=settings,
            umask=0o077,
            start_new_session=True,  # Ctrl-C is for the run, which then ends its workers
        )

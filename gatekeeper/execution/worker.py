"""A worker's main loop: one JSON task a line in, one JSON result a line out."""

import gc
import os
import queue
import resource
import sys
import threading
import time
from pkgutil import resolve_name

from gatekeeper.core.errors import describe, is_disk_full
from gatekeeper.execution.tasks import Result, Task


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold patient rows
    gc.set_threshold(50_000)  # at the default, a fifth of the libraries' import is collecting
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever a library prints goes nowhere
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    while True:
        result = attempt(Task.model_validate_json(inbox.get()))
        print(result.model_dump_json(), file=answers, flush=True)


def attempt(task: Task) -> Result:
    started = time.monotonic()
    try:
        result = resolve_name(task.steps)[task.step](task)
    except Exception as error:  # noqa: BLE001  (the worker's edge, where a failure is recorded)
        result = Result(error=describe(error), disk_full=is_disk_full(error))
    return result.model_copy(update={"seconds": round(time.monotonic() - started, 2)})


def _listen(inbox: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        inbox.put(line)
    os._exit(0)  # the run is gone, perhaps killed; leave at once, even in the middle of a task


if __name__ == "__main__":
    serve()

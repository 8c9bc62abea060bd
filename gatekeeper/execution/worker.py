"""A worker's main loop: pickled steps in, one JSON result a line out."""

import contextlib
import gc
import os
import pickle
import queue
import resource
import sys
import threading


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold patient rows
    gc.set_threshold(50_000)  # at the default, a fifth of the libraries' import is collecting
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # whatever a library prints goes nowhere
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    while True:
        print(pickle.loads(inbox.get()).attempt().model_dump_json(), file=answers, flush=True)


def _listen(inbox: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(ValueError):
        while True:
            inbox.put(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))
    os._exit(0)  # the run is gone, perhaps killed; leave at once, even in the middle of a step


if __name__ == "__main__":
    serve()

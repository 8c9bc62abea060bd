"""Where steps run, and the memory of finished ones that lets a run resume."""

import errno
import os
import pickle
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import TypeVar

import psutil

from gatekeeper.execution import cluster
from gatekeeper.execution.options import Options
from gatekeeper.execution.step import Result, Step
from gatekeeper.execution.worker_process import WorkerProcess
from gatekeeper.execution.workspace import Workspace, read_if_whole
from gatekeeper.files import write_atomically

T = TypeVar("T")
Execute = Callable[[bytes], str]  # from a pickled step to its result as JSON


class Pool:
    def __init__(self, work: Workspace, options: Options) -> None:
        self.work, self._options, self._workers = work, options, ExitStack()
        # Each thread only waits for a worker, so a cluster can have every step at once.
        self._threads = ThreadPoolExecutor(64 if options.scheduler else options.worker_count())
        self.clear()

    def clear(self) -> None:
        """End the workers, and so free their memory. A further step starts new ones."""
        self._workers.close()
        workers = cluster.workers if self._options.scheduler else _local
        self._execute = self._workers.enter_context(workers(self.work, self._options))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._workers.close()

    def start(self, step: Step[T]) -> Future[Result[T]]:
        """Start a step, or answer from `work` if it is already done."""
        return self._threads.submit(self._resume_or_execute, step)

    def _resume_or_execute(self, step: Step[T]) -> Result[T]:
        path = self.work.result(step.key)
        finished = read_if_whole(path, step.result_type)
        if finished and finished.value is not None and step.is_intact(finished.value):
            return finished
        answer = self._execute(pickle.dumps(step))
        result = step.result_type.model_validate_json(answer)
        if result.disk_full:  # no fault of the candidate's, so not held against it
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.work.folder))
        if result.error is None:
            write_atomically(path, answer.encode())
        return result


def open_pool(work: Workspace, options: Options) -> closing[Pool]:
    return closing(Pool(work, options))


@contextmanager
def _local(work: Workspace, options: Options) -> Iterator[Execute]:
    workers = [WorkerProcess(work.scratch) for _ in range(options.worker_count())]
    idle: queue.LifoQueue[WorkerProcess] = queue.LifoQueue()
    for worker in workers:
        idle.put(worker)

    seconds, gb, most_gb = options.seconds_allowed(), options.gb_allowed(), options.gb_together()
    shedding = threading.Lock()

    def make_room() -> None:
        """Give up the worker that has least work to lose, if all together hold too much memory."""
        with shedding:
            held = psutil.Process().memory_info().rss / 1e9 + sum(worker.gb for worker in workers)
            if held > most_gb and len(workers) > 1:
                resting = list(idle.queue)
                spared = max(workers, key=lambda worker: (worker in resting, worker.started))
                workers.remove(spared)
                spared.close()

    def execute(step: bytes) -> str:
        while True:
            worker = idle.get()
            try:
                answer = worker.run(step, seconds, gb, make_room)
            finally:
                if is_kept := worker in workers:
                    idle.put(worker)
            if is_kept:
                return answer

    try:
        yield execute
    finally:
        with shedding:
            for worker in workers:
                worker.close()

"""Where tasks run, and the memory of finished ones that lets a run resume."""

import errno
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from gatekeeper.execution.options import Options
from gatekeeper.execution.tasks import Result, Task
from gatekeeper.execution.worker_process import WorkerProcess
from gatekeeper.execution.workspace import Workspace

Submit = Callable[[Task], Future[Result]]


@contextmanager
def open_pool(work: Workspace, options: Options) -> Iterator[Submit]:
    """Yield a function that starts a task, or answers from `work` if it is already done."""
    with _remote(work, options) if options.scheduler else _local(work, options) as execute:
        # Each thread only waits for a worker, so a cluster can have every task at once.
        threads = ThreadPoolExecutor(64 if options.scheduler else options.worker_count())

        def resume_or_execute(task: Task) -> Result:
            if finished := work.finished(task):
                return finished
            result = execute(task)
            if result.disk_full:  # no fault of the candidate's, so not held against it
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(work.folder))
            if result.error is None:
                work.remember(task, result)
            return result

        try:
            yield lambda task: threads.submit(resume_or_execute, task)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _local(work: Workspace, options: Options) -> Iterator[Callable[[Task], Result]]:
    workers = [WorkerProcess(work.scratch) for _ in range(options.worker_count())]
    idle: queue.LifoQueue[WorkerProcess] = queue.LifoQueue()
    for worker in workers:
        idle.put(worker)

    def execute(task: Task) -> Result:
        worker = idle.get()
        try:
            return worker.run(task, options.seconds_allowed(), options.gb_allowed())
        finally:
            idle.put(worker)

    try:
        yield execute
    finally:
        for worker in workers:
            worker.close()


@contextmanager
def _remote(work: Workspace, options: Options) -> Iterator[Callable[[Task], Result]]:
    from gatekeeper.execution import cluster

    with cluster.connect(options) as client:
        try:
            yield lambda task: cluster.execute(client, task, options)
        finally:
            cluster.dismiss(client, work)

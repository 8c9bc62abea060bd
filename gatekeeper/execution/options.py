"""How a run is done, apart from what its request and policy say."""

from pathlib import Path
from typing import Literal

import psutil
from pydantic import Field

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.request import Effort

_HOURS = {"quick": 1, "standard": 4, "full": 14 * 24}
_GB_A_WORKER, _GB_A_RUN = 3, 7
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class Options(Frozen):
    policy: str | None = None  # a shipped policy's name or a file, in place of the request's
    effort: Effort = "standard"
    models: tuple[str, ...] | None = None  # None is all that the policy allows
    ranking: Literal["auto", "full"] = "auto"
    full_budgets: bool = False  # no race: every model is trained at `effort` from the start
    fresh: bool = False  # train anew, even if an approved file could serve
    seed: int = Field(default=0, ge=0, lt=2**31)
    device: Literal["cpu", "cuda"] = "cpu"
    keep_work: bool = False
    workers: int | None = Field(default=None, ge=1)
    time_limit: float | None = Field(default=None, gt=0)  # seconds for one step of one candidate
    memory_limit: float | None = Field(default=None, gt=0)  # GB for one worker
    scheduler: str | None = None  # a Dask scheduler's address

    def worker_count(self) -> int:
        from joblib import cpu_count  # it heeds the CPU quota of a container or service

        return self.workers or max(1, min(cpu_count(), 12, int(_memory_gb() / _GB_A_WORKER)))

    def seconds_allowed(self) -> float:
        return self.time_limit or _HOURS[self.effort] * 3600

    def gb_allowed(self) -> float:
        """Return one worker's limit. Local workers make room for each other; a cluster's cannot."""
        sharers = self.worker_count() if self.scheduler else 1
        return self.memory_limit or 0.9 * _memory_gb() / sharers

    def gb_together(self) -> float:
        """Return the memory beyond which the run goes on with fewer local workers."""
        memory = _memory_gb()
        return min(0.85 * memory, memory if self.workers else max(_GB_A_RUN, memory / 4))


def _memory_gb() -> float:
    """Return the machine's memory, or the lowest limit of this process's control groups."""
    limits = [psutil.virtual_memory().total]
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            for level in (Path(group), *Path(group).parents):
                file = _GROUPS / controllers / level.relative_to("/") / name
                if file.is_file() and (limit := file.read_text().strip()).isdigit():
                    limits.append(int(limit))
    return min(limits) / 1e9

"""What the PyTorch models share.

Training is limited in optimiser steps. A limit in seconds would make the rows depend on the load.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Effort
from gatekeeper.synthesis.models.job import Job

MOST_CODES: dict[Effort, int] = {"quick": 20, "standard": 32, "full": 1_000}


def steps_for(most: int, rows: int, width: int) -> int:
    """Below `most` for a small table, which needs fewer, and a wide one, where each costs more."""
    by_rows = min(max((rows / 26_000) ** 0.5, 0.33), 1)
    by_width = min((120 / width) ** 0.5, 1)
    return max(round(most * by_rows * by_width), 1)


@contextmanager
def seeded_torch(job: Job, rng: np.random.Generator) -> Iterator[torch.device]:
    """The job's device, with one thread and a random state that depends on the seed alone."""
    if job.device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "PyTorch finds no CUDA device.", "Install its CUDA build, or use --device cpu."
        )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        gpus = [torch.cuda.current_device()] if job.device == "cuda" else []
        with torch.random.fork_rng(devices=gpus), torch.enable_grad():
            torch.manual_seed(int(rng.integers(2**32)))
            yield torch.device(job.device)
    finally:
        torch.set_num_threads(threads)


class Categories(nn.Module):
    """Several categorical fields side by side in one tensor, handled without a loop over them."""

    owner: Tensor  # the field of each position
    first: Tensor  # the first position of each field
    member: Tensor  # positions × fields, 1 where the position belongs to the field

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        counts = torch.tensor(sizes, dtype=torch.long)
        self.sizes, self.width = sizes, sum(sizes)
        self.register_buffer("owner", torch.arange(len(sizes)).repeat_interleave(counts))
        self.register_buffer("first", counts.cumsum(0) - counts)
        self.register_buffer("member", (self.owner[:, None] == torch.arange(len(sizes))).float())

    def one_hot(self, codes: Tensor) -> Tensor:
        empty = torch.zeros(len(codes), self.width, device=codes.device)
        return empty.scatter_(1, codes + self.first, 1.0)

    def log_softmax(self, logits: Tensor) -> Tensor:
        shifted = (logits - self._highest(logits.detach()) @ self.member.T).clamp(min=-30)
        return shifted - (shifted.exp() @ self.member).log() @ self.member.T

    def relaxed(self, logits: Tensor, temperature: float) -> Tensor:
        """Draw nearly one-hot codes that let a gradient through: the Gumbel softmax."""
        gumbel = -(-torch.rand_like(logits).clamp(min=1e-12).log()).log()
        return self.log_softmax((logits + gumbel) / temperature).exp()

    def draw(self, logits: Tensor) -> Tensor:
        """One code a field, by inverting the cumulative distribution."""
        if not logits.isfinite().all():
            raise FloatingPointError("training diverged")
        running = self.log_softmax(logits).exp().cumsum(1)  # field k covers k to k + 1
        fields = torch.arange(len(self.sizes), device=logits.device)
        aim = fields + torch.rand(len(logits), len(fields), device=logits.device)
        codes = torch.searchsorted(running, aim) - self.first
        return codes.clamp(min=0).minimum(self.member.sum(0).long() - 1)

    def _highest(self, logits: Tensor) -> Tensor:
        lowest = logits.new_full((len(logits), len(self.sizes)), -torch.inf)
        return lowest.scatter_reduce_(1, self.owner.expand(len(logits), -1), logits, "amax")


def average_into(average: nn.Module, current: nn.Module, decay: float) -> None:
    """One step of an exponential moving average of the weights."""
    with torch.no_grad():
        torch._foreach_lerp_(list(average.parameters()), list(current.parameters()), 1 - decay)

"""What the PyTorch models share.

Training is limited in optimiser steps. A limit in seconds would make the rows depend on the load.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Effort
from gatekeeper.synthesis.models.job import Job

Network = TypeVar("Network", bound=nn.Module)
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

    def log_shares(self, codes: Tensor) -> Tensor:
        """Return logits of the codes' frequencies, which a short training would not reach."""
        counts = torch.bincount((codes + self.first).flatten(), minlength=self.width)
        return ((counts + 0.5) / len(codes)).log()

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


class Adam:
    """PyTorch's fused Adam or, if `decoupled`, AdamW.

    Its own optimiser classes import its compiler, which takes as long as a short training.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0,
        decoupled: bool = False,
    ) -> None:
        self.weights, self.lr = list(parameters), lr
        self.param_groups = [{"params": self.weights}]  # where Opacus looks for them
        self._means, self._squares = ([*map(torch.zeros_like, self.weights)] for _ in range(2))
        self._steps = [each.new_zeros(()) for each in self.weights]
        self._update = partial(
            adam,
            beta1=betas[0],
            beta2=betas[1],
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            fused=True,
        )

    def zero_grad(self, set_to_none: bool = True) -> None:
        del set_to_none  # `step` takes a missing gradient for zero
        for each in self.weights:
            each.grad = None

    @torch.no_grad()
    def step(self) -> None:
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights]
        self._update(
            self.weights, gradients, self._means, self._squares, [], self._steps, lr=self.lr
        )


class Average(Generic[Network]):
    """A moving average of a network's weights, which evens out the noise of its training."""

    def __init__(self, current: Network) -> None:
        self.network = deepcopy(current)
        self._mean: list[Tensor] = list(self.network.parameters())
        self._current: list[Tensor] = list(current.parameters())

    @torch.no_grad()
    def update(self, decay: float) -> None:
        torch._foreach_lerp_(self._mean, self._current, 1 - decay)


def batch_sizes(rows: int, most: int) -> list[int]:
    return [min(most, rows - done) for done in range(0, rows, most)]

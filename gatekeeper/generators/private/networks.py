"""The generator and the critic of both private GANs. They are built from noisy facts only."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from gatekeeper.generators.job import Job
from gatekeeper.generators.private.census import Coding

LATENT = 16
WIDTH = 64
TARGET_GROUPS = 3
RAREST = 0.02  # a level that is rarer is scaled as if it were this common
CHUNK = 4096


class Layout(nn.Module):
    """Rows as one-hot vectors, and the features by which a critic or teacher judges them."""

    owner: torch.Tensor
    offsets: torch.Tensor
    membership: torch.Tensor
    shares: torch.Tensor
    scales: torch.Tensor
    contrasts: torch.Tensor

    def __init__(self, codings: tuple[Coding, ...], target: int) -> None:
        super().__init__()
        widths = [len(coding.weights) for coding in codings]
        offsets = np.cumsum([0, *widths])
        owner = torch.as_tensor(np.repeat(np.arange(len(widths)), widths))
        shares = np.concatenate([coding.weights / coding.weights.sum() for coding in codings])
        self.target = target
        self.target_levels = slice(offsets[target], offsets[target + 1])
        self.width = int(offsets[-1])
        contrasts = _contrasts(codings[target].groups(TARGET_GROUPS), shares[self.target_levels])
        self.feature_count = self.width * contrasts.shape[1]
        scales = 1 / np.sqrt(np.maximum(shares, RAREST) * self.feature_count)
        self.register_buffer("owner", owner)
        self.register_buffer("offsets", torch.as_tensor(offsets[:-1]))
        self.register_buffer("membership", nn.functional.one_hot(owner).float())
        for name, values in (("shares", shares), ("scales", scales), ("contrasts", contrasts)):
            self.register_buffer(name, torch.as_tensor(values, dtype=torch.float32))

    def one_hot(self, levels: torch.Tensor) -> torch.Tensor:
        rows = torch.zeros(len(levels), self.width, device=levels.device)
        return rows.scatter_(1, levels + self.offsets, 1.0)

    def features(self, rows: torch.Tensor) -> torch.Tensor:
        """Each level, and each level times the outcome, with a norm of about 1.

        The products put how the outcome depends on every column within a linear model's reach,
        which matters when there are few noisy steps to learn in. Each row is treated on its own.
        """
        centred = (rows - self.shares) * self.scales
        contrasts = rows[:, self.target_levels] @ self.contrasts
        return (contrasts[:, :, None] * centred[:, None, :]).flatten(1)


class Generator(nn.Module):
    """Draws the outcome from its noisy shares, and the other columns given it and a latent."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        classes = layout.contrasts.shape[1]
        self.hidden = nn.Sequential(nn.Linear(LATENT + classes, WIDTH), nn.Tanh())
        self.output = nn.Linear(WIDTH + classes, layout.width)
        # It starts from the columns' noisy shares, which the domain step has paid for already.
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.bias.copy_(layout.shares.log())

    def forward(self, count: int) -> torch.Tensor:
        """One-hot rows that carry their chances' gradient (straight-through estimation)."""
        levels, chances = self.draw(count)
        return self.layout.one_hot(levels) + (chances - chances.detach())

    def draw(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        layout, device = self.layout, self.layout.shares.device
        outcome = torch.multinomial(layout.shares[layout.target_levels], count, replacement=True)
        condition = layout.contrasts[outcome]
        latent = torch.randn(count, LATENT, device=device)
        hidden = self.hidden(torch.cat([latent, condition], dim=1))
        odds = self.output(torch.cat([hidden, condition], dim=1)).clamp(-30, 30).exp()
        chances = odds / (odds @ layout.membership)[:, layout.owner]

        # Each column's chances add up to 1, so one running sum serves all columns at once.
        columns = torch.arange(len(layout.offsets), device=device)
        draws = columns + torch.rand(count, len(columns), device=device)
        places = torch.searchsorted(chances.detach().cumsum(dim=1), draws)
        lasts = torch.cat([layout.offsets[1:], layout.offsets.new_tensor([layout.width])]) - 1
        levels = places.clamp(layout.offsets, lasts) - layout.offsets
        levels[:, layout.target] = outcome
        return levels, chances * (layout.owner != layout.target)


class Average:
    """A running mean of the generator's weights, which evens out the noise and the GAN's swings."""

    def __init__(self, generator: Generator) -> None:
        self._current, self._mean, self._steps = generator, copy.deepcopy(generator), 0

    @torch.no_grad()
    def update(self) -> None:
        self._steps += 1
        for mean, current in zip(self._mean.parameters(), self._current.parameters(), strict=True):
            mean.lerp_(current, 3 / (self._steps + 2))  # step t weighs about t²

    @torch.no_grad()
    def sample(self, rows: int) -> np.ndarray:
        chunks = [self._mean.draw(min(CHUNK, rows - done))[0] for done in range(0, rows, CHUNK)]
        return torch.cat(chunks).cpu().numpy()


def critic(layout: Layout, width: int) -> nn.Sequential:
    """No normalisation layer: one row's score must not depend on the others in its batch."""
    return nn.Sequential(
        nn.Linear(layout.feature_count, width), nn.LeakyReLU(0.2), nn.Linear(width, 1)
    )


@contextmanager
def seeded(job: Job) -> Iterator[None]:
    """Seed the first weights and the generated rows. The privacy noise never comes from PyTorch."""
    with torch.random.fork_rng(devices=[0] if job.device == "cuda" else []):
        torch.manual_seed(job.seed)
        yield


def _contrasts(groups: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each level of the outcome: 1, and a standardised flag for every group but the first."""
    flags = groups[:, None] == np.arange(1, groups.max() + 1)
    means = shares @ flags
    standardised = (flags - means) / np.sqrt(np.maximum(means * (1 - means), RAREST))
    return np.column_stack([np.ones(len(groups)), standardised])

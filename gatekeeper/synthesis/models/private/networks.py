"""The generator and the critic of both private GANs. They are built from noisy facts only."""

import numpy as np
import torch
from torch import nn

from gatekeeper.synthesis.models import neural
from gatekeeper.synthesis.models.private.noisy_histograms import Coding

LATENT = 16
WIDTH = 64
TARGET_GROUPS = 3
RAREST = 0.02  # a level that is rarer is scaled as if it were this common
CHUNK = 4096


class Layout(neural.Categories):
    """Rows as one-hot vectors, and the features by which a critic or teacher judges them."""

    shares: torch.Tensor
    scales: torch.Tensor
    contrasts: torch.Tensor

    def __init__(self, codings: tuple[Coding, ...], target: int) -> None:
        super().__init__([len(coding.weights) for coding in codings])
        offsets = np.cumsum([0, *self.sizes])
        shares = np.concatenate([coding.weights / coding.weights.sum() for coding in codings])
        self.target = target
        self.target_levels = slice(offsets[target], offsets[target + 1])
        contrasts = _contrasts(codings[target].groups(TARGET_GROUPS), shares[self.target_levels])
        self.feature_count = self.width * contrasts.shape[1]
        scales = 1 / np.sqrt(np.maximum(shares, RAREST) * self.feature_count)
        for name, values in (("shares", shares), ("scales", scales), ("contrasts", contrasts)):
            self.register_buffer(name, torch.as_tensor(values, dtype=torch.float32))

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
        levels, logits = self._levels_and_logits(count)
        chances = self.layout.log_softmax(logits).exp() * (self.layout.owner != self.layout.target)
        return self.layout.one_hot(levels) + (chances - chances.detach())

    @torch.no_grad()
    def draw(self, count: int) -> torch.Tensor:
        return self._levels_and_logits(count)[0]

    def _levels_and_logits(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        layout = self.layout
        outcome = torch.multinomial(layout.shares[layout.target_levels], count, replacement=True)
        condition = layout.contrasts[outcome]
        latent = torch.randn(count, LATENT, device=condition.device)
        hidden = self.hidden(torch.cat([latent, condition], dim=1))
        logits = self.output(torch.cat([hidden, condition], dim=1))
        levels = layout.draw(logits.detach())
        levels[:, layout.target] = outcome
        return levels, logits


class Training:
    """The generator's side of a GAN. Its running mean evens out the noise and the GAN's swings."""

    def __init__(self, layout: Layout, rate: float) -> None:
        self.generator = Generator(layout).to(layout.shares.device)
        self._optimiser = neural.Adam(self.generator.parameters(), rate, betas=(0.5, 0.99))
        self._average, self._steps = neural.Average(self.generator), 0

    def step(self, loss: torch.Tensor) -> None:
        self._optimiser.zero_grad()
        loss.backward(inputs=self._optimiser.weights)
        self._optimiser.step()
        self._steps += 1
        self._average.update(decay=1 - 3 / (self._steps + 2))  # step t weighs about t²

    def sample(self, rows: int) -> np.ndarray:
        chunks = map(self._average.network.draw, neural.batch_sizes(rows, CHUNK))
        return torch.cat(list(chunks)).cpu().numpy()


def critic(layout: Layout, width: int) -> nn.Sequential:
    """No normalisation layer: one row's score must not depend on the others in its batch."""
    return nn.Sequential(
        nn.Linear(layout.feature_count, width), nn.LeakyReLU(0.2), nn.Linear(width, 1)
    )


def _contrasts(groups: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each level of the outcome: 1, and a standardised flag for every group but the first."""
    flags = groups[:, None] == np.arange(1, groups.max() + 1)
    means = shares @ flags
    standardised = (flags - means) / np.sqrt(np.maximum(means * (1 - means), RAREST))
    return np.column_stack([np.ones(len(groups)), standardised])

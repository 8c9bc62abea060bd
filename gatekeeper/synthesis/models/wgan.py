"""Wasserstein GAN with gradient penalty (Gulrajani et al. 2017)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from gatekeeper.synthesis.models.encoding.compact import compact
from gatekeeper.synthesis.models.encoding.table import Encoded, encoded_model
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.models.neural import (
    MOST_CODES,
    Adam,
    Average,
    Categories,
    batch_sizes,
    seeded_torch,
    steps_for,
)

_PENALTY = 10
_NOISE = 64
_TEMPERATURE = 0.3  # of the Gumbel softmax that lets a gradient through a category
_DRAWN_AT_ONCE = 8_192


@dataclass(frozen=True)
class _Settings:
    steps: int
    critic_steps: int
    batch: int
    width: int
    learning_rate: float


_BY_EFFORT = {
    "quick": _Settings(500, critic_steps=3, batch=128, width=96, learning_rate=2e-3),
    "standard": _Settings(1_400, critic_steps=3, batch=128, width=128, learning_rate=2e-3),
    "full": _Settings(20_000, critic_steps=5, batch=64, width=512, learning_rate=1e-4),
}


class _Generator(nn.Module):
    def __init__(self, numbers: int, sizes: list[int], width: int) -> None:
        super().__init__()
        self.numbers, self.categories = numbers, Categories(sizes)
        self.hidden = nn.Sequential(
            nn.Linear(_NOISE, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.out = nn.Linear(width + _NOISE, numbers + self.categories.width)

    def forward(self, rows: int) -> tuple[Tensor, Tensor]:
        """Scores, and logits for the categories."""
        noise = torch.randn(rows, _NOISE, device=self.out.weight.device)
        out = self.out(torch.cat([self.hidden(noise), noise], dim=1))
        return out[:, : self.numbers], out[:, self.numbers :]

    def relaxed(self, rows: int) -> Tensor:
        scores, logits = self(rows)
        return torch.cat([scores, self.categories.relaxed(logits, _TEMPERATURE)], dim=1)


@encoded_model
def generate(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    settings = _BY_EFFORT[job.effort]
    view = compact(encoded, MOST_CODES[job.effort], rng)
    steps = settings.steps
    if job.effort != "full":
        steps = steps_for(steps, len(view.scores), view.width)
    with seeded_torch(job, rng) as device:
        generator = _Generator(view.scores.shape[1], view.sizes, settings.width).to(device)
        scores, codes = (torch.tensor(part, device=device) for part in (view.scores, view.codes))
        generator = _train(generator, scores, codes, steps, settings)
        batches = []
        with torch.no_grad():
            for size in batch_sizes(rows, _DRAWN_AT_ONCE):
                scores, logits = generator(size)
                codes = generator.categories.draw(logits)
                batches.append(view.expand(scores.cpu().numpy(), codes.cpu().numpy(), rng))
    return np.vstack(batches)


def _train(
    generator: _Generator, scores: Tensor, codes: Tensor, steps: int, settings: _Settings
) -> _Generator:
    """Return the generator's moving average, which circles the optimum less than it does itself."""
    categories, width = generator.categories, settings.width
    generator.out.bias.data[generator.numbers :] = categories.log_shares(codes)
    critic = nn.Sequential(
        nn.Linear(generator.out.out_features, width),
        nn.LeakyReLU(0.2),
        nn.Linear(width, width),
        nn.LeakyReLU(0.2),
        nn.Linear(width, 1),
    ).to(scores.device)
    generator_optimiser, critic_optimiser = (
        Adam(net.parameters(), settings.learning_rate, betas=(0.0, 0.9))
        for net in (generator, critic)
    )
    average = Average(generator)
    for _ in range(steps):
        with torch.no_grad():
            fakes = generator.relaxed(settings.batch * settings.critic_steps)
        for fake in fakes.split(settings.batch):
            picked = torch.randint(len(scores), (settings.batch,), device=scores.device)
            real = torch.cat([scores[picked], categories.one_hot(codes[picked])], dim=1)
            critic_optimiser.zero_grad()
            critic_loss(critic, real, fake).backward()
            critic_optimiser.step()
        generator_optimiser.zero_grad()
        loss = -critic(generator.relaxed(settings.batch)).mean()
        loss.backward(inputs=generator_optimiser.weights)
        generator_optimiser.step()
        average.update(decay=max(1 - 10 / steps, 0))
    return average.network


def critic_loss(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """E f(fake) − E f(real) + λ E (‖∇f(x)‖ − 1)², with x between a real and a fake row."""
    between = torch.lerp(real, fake, torch.rand(len(real), 1, device=real.device)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    on_fake, on_real = critic(torch.cat([fake, real])).chunk(2)
    return (on_fake - on_real).mean() + _PENALTY * (slope.norm(dim=1) - 1).square().mean()

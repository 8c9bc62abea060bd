"""The noise that each column learns for itself, the loss, and the sampler.

With EDM preconditioning (Karras et al. 2022) and scores of unit variance, the network sees
y = (x + σε) / √(1 + σ²) and predicts F = (σx − ε) / √(1 + σ²). Writing σ = tan φ, these are
y = x cos φ + ε sin φ and F = x sin φ − ε cos φ, and the weighted loss is the plain error in F.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from gatekeeper.synthesis.models.tabdiff.network import Denoiser

_LEAST_NOISE, _MOST_NOISE = 0.002, 80.0
_EARLIEST = 0.02  # bounds the weight k / t of a masked category


class Diffusion(nn.Module):
    def __init__(self, denoiser: Denoiser) -> None:
        super().__init__()
        self.denoiser = denoiser
        self.number_shapes = nn.Parameter(torch.zeros(denoiser.numbers))
        self.mask_shapes = nn.Parameter(torch.zeros(len(denoiser.categories.sizes)))

    def angle(self, time: Tensor) -> Tensor:
        """φ for the power-mean schedule σ = (σmin^(1/ρ) + t (σmax^(1/ρ) − σmin^(1/ρ)))^ρ."""
        rho = 7 + 2 * self.number_shapes.tanh()
        least, most = _LEAST_NOISE ** (1 / rho), _MOST_NOISE ** (1 / rho)
        return ((least + time * (most - least)) ** rho).atan()

    def mask_power(self) -> Tensor:
        """k in the chance tᵏ that a category is masked."""
        return 2 ** self.mask_shapes.tanh()

    def loss(self, scores: Tensor, codes: Tensor) -> Tensor:
        rows, categories = len(scores), self.denoiser.categories
        evenly = torch.arange(rows, device=scores.device) + torch.rand(rows, device=scores.device)
        time = _EARLIEST + (1 - _EARLIEST) * evenly[:, None] / rows
        angle, noise = self.angle(time), torch.randn_like(scores)
        chance = time ** self.mask_power()
        # Straight-through, so that the schedule gets a gradient from a yes-or-no draw.
        masked = (torch.rand_like(chance) < chance).float() + chance - chance.detach()
        noisy = scores * angle.cos() + noise * angle.sin()
        correction, logits = self.denoiser(noisy, codes, masked, time)
        error = (correction - scores * angle.sin() + noise * angle.cos()).square()
        surprise = -categories.log_softmax(logits).gather(1, codes + categories.first)
        return (error.sum() + (surprise * masked * self.mask_power() / time).sum()) / rows

    @torch.no_grad()
    def sample(self, rows: int, steps: int) -> tuple[Tensor, Tensor]:
        """The stochastic sampler: each step first adds a little noise, so that errors can heal."""
        device, categories = self.mask_shapes.device, self.denoiser.categories
        scores = torch.randn(rows, self.denoiser.numbers, device=device)
        codes = torch.zeros(rows, len(categories.sizes), dtype=torch.long, device=device)
        masked = torch.ones_like(codes, dtype=torch.bool)
        times, power = torch.linspace(1, 0, steps + 1, device=device), self.mask_power()
        for now, following in pairwise(times):
            back = (now * (1 + 0.5 / steps)).clamp(max=1)
            kept = (self.angle(back).cos() / self.angle(now).cos()).clamp(max=1)
            scores = kept * scores + (1 - kept**2).sqrt() * torch.randn_like(scores)
            again = (back**power - now**power) / (1 - now**power).clamp(min=1e-6)
            masked |= torch.rand(masked.shape, device=device) < again

            correction, logits = self.denoiser(scores, codes, masked.float(), back.view(1, 1))
            scores = scores + (self.angle(back) - self.angle(following)) * correction  # dy/dφ = −F
            codes = torch.where(masked, categories.draw(logits), codes)
            masked &= torch.rand(masked.shape, device=device) < (following / back) ** power
        return scores, codes

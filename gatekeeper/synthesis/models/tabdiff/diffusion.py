"""The noise that each column learns for itself, the loss, and the sampler.

With EDM preconditioning (Karras et al. 2022) and scores of unit variance, the network sees
y = (x + σε) / √(1 + σ²) and predicts F = (σx − ε) / √(1 + σ²). Writing σ = tan φ, these are
y = x cos φ + ε sin φ and F = x sin φ − ε cos φ, and the weighted loss is the plain error in F.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from gatekeeper.synthesis.models.neural import Categories

_FREQUENCIES = 8
_FEW_TOKENS = 32  # up to here plain products beat PyTorch's attention, which saves memory instead


class _Attention(nn.Module):
    """One transformer layer with a single head."""

    def __init__(self, token: int) -> None:
        super().__init__()
        self.query_key_value = nn.Linear(token, 3 * token)
        self.feed = nn.Sequential(
            nn.Linear(token, 2 * token), nn.ReLU(), nn.Linear(2 * token, token)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.query_key_value(tokens)[:, None].chunk(3, dim=3)
        if tokens.shape[1] <= _FEW_TOKENS:
            attended = (key @ (query / query.shape[3] ** 0.5).mT).softmax(dim=2).mT @ value
        else:
            attended = nn.functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + attended[:, 0]
        return tokens + self.feed(tokens)


class Denoiser(nn.Module):
    def __init__(self, numbers: int, sizes: list[int], token: int, width: int, layers: int) -> None:
        super().__init__()
        self.numbers, self.categories = numbers, Categories(sizes)
        columns = numbers + len(sizes)
        self.number_tokens = nn.Parameter(torch.randn(numbers, token) * 0.5)
        # A masked category is the zero vector, so its token is its column's alone.
        self.label_tokens = nn.Parameter(torch.randn(self.categories.width, token) * 0.7)
        self.column_tokens = nn.Parameter(torch.randn(columns, token) * 0.1)
        self.before, self.after = (
            nn.Sequential(*(_Attention(token) for _ in range(layers))) for _ in range(2)
        )
        self.enter = nn.Linear(columns * token, width)
        self.clock = nn.Linear(2 * _FREQUENCIES, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Linear(width, width)) for _ in range(2 * layers)
        )
        self.leave = nn.Sequential(nn.SiLU(), nn.Linear(width, columns * token))
        self.number_readers = nn.Parameter(torch.randn(numbers, token) * 0.1)
        self.label_readers = nn.Parameter(torch.randn(self.categories.width, token) * 0.1)
        self.label_bias = nn.Parameter(torch.zeros(self.categories.width))

    def forward(
        self, scores: Tensor, codes: Tensor, masked: Tensor, time: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A correction for each number and logits for each category. `masked` is 0 or 1."""
        labels = nn.functional.embedding(codes + self.categories.first, self.label_tokens)
        tokens = torch.cat(
            [scores[..., None] * self.number_tokens, labels * (1 - masked[..., None])], dim=1
        )
        tokens = self.before(tokens + self.column_tokens)
        angles = time * torch.arange(1, _FREQUENCIES + 1, device=time.device) * 2
        row = self.enter(tokens.flatten(1)) + self.clock(torch.cat([angles.sin(), angles.cos()], 1))
        for block in self.blocks:
            row = row + block(row)
        tokens = self.after(self.leave(row).view_as(tokens))
        correction = (tokens[:, : self.numbers] * self.number_readers).sum(2)
        # Each label reads its own column's token. One block-diagonal product does that for all.
        readers = (self.categories.member[..., None] * self.label_readers[:, None]).flatten(1)
        logits = nn.functional.linear(
            tokens[:, self.numbers :].flatten(1), readers, self.label_bias
        )
        return correction, logits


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

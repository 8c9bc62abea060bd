"""The denoiser: a token for each column, a transformer, an MLP over the row, a transformer."""

import torch
from torch import Tensor, nn

from gatekeeper.synthesis.models.neural import Categories

_FREQUENCIES = 8


class _Attention(nn.Module):
    """One transformer layer with a single head."""

    def __init__(self, token: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(token, token) for _ in range(3))
        self.feed = nn.Sequential(
            nn.Linear(token, 2 * token), nn.ReLU(), nn.Linear(2 * token, token)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        heads = (part(tokens)[:, None] for part in (self.query, self.key, self.value))
        tokens = tokens + nn.functional.scaled_dot_product_attention(*heads)[:, 0]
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

"""SDV's networks for short runs: the library's own training, on the shared encoding.

The library would search each number for ten modes and one-hot encode each code, row by row. Our
numbers are normal scores already, so that takes longer than the training and finds nothing.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch
from ctgan import CTGAN, TVAE
from ctgan.data_sampler import DataSampler
from ctgan.data_transformer import DataTransformer, SpanInfo
from sdv.single_table import CopulaGANSynthesizer, CTGANSynthesizer, TVAESynthesizer
from sdv.single_table.utils import detect_discrete_columns
from torch import Tensor

from gatekeeper.synthesis.models.neural import Categories

_REACH = 4  # standard deviations on either side, as in the library
_TEMPERATURE = 0.2  # of the library's Gumbel softmax


class _Scores:
    """Stands in for the library's transformer: the scores divided by `unit`, then the codes."""

    def __init__(self, unit: float) -> None:
        self.unit = unit

    def fit(self, table: pd.DataFrame, discrete: list[str]) -> None:
        self.numbers = [name for name in table if name not in discrete]
        self.labels = {name: np.unique(table[name]) for name in discrete}
        self.categories = Categories([len(labels) for labels in self.labels.values()])
        self.output_info_list = [[SpanInfo(1, "tanh")] for _ in self.numbers]
        self.output_info_list += [[SpanInfo(size, "softmax")] for size in self.categories.sizes]
        self.output_dimensions = len(self.numbers) + self.categories.width

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        scores = table[self.numbers].to_numpy().clip(-0.99 * _REACH, 0.99 * _REACH) / self.unit
        hot = (table[[name]].to_numpy() == labels for name, labels in self.labels.items())
        return np.hstack([scores, *hot], dtype=np.float32)

    def inverse_transform(self, rows: np.ndarray, sigmas: np.ndarray | None = None) -> pd.DataFrame:
        ends = len(self.numbers) + np.cumsum([0, *self.categories.sizes])
        scores, *hot = np.split(rows.astype(float), ends[:-1], axis=1)
        if sigmas is not None:
            scores = np.random.normal(scores, sigmas[: len(self.numbers)])
        columns = dict(zip(self.numbers, scores.T * self.unit, strict=True))
        for (name, labels), chances in zip(self.labels.items(), hot, strict=True):
            columns[name] = labels[chances.argmax(axis=1)]
        return pd.DataFrame(columns)


class _BatchSampler(DataSampler):
    """The library's choice of real rows for a batch, without a random draw for each."""

    def __init__(self, prepared: DataSampler) -> None:
        self.__dict__ = vars(prepared)
        pools = [pool for column in self._rid_by_cat_cols for pool in column]
        self._rows = np.concatenate([np.empty(0, int), *pools])
        self._ends = np.cumsum([0, *map(len, pools)])
        self.critic_is_next = False

    def sample_data(self, data: np.ndarray, n: int, col: Any, opt: Any) -> np.ndarray:
        self.critic_is_next = True
        if col is None:
            return super().sample_data(data, n, col, opt)
        pool = self._discrete_column_cond_st[col] + opt
        return data[self._rows[np.random.randint(self._ends[pool], self._ends[pool + 1])]]


class _OwnParts:
    """A network makes its transformer and sampler inside `fit`. Ours stand in as it stores them."""

    unit: float

    def __setattr__(self, name: str, part: object) -> None:
        if isinstance(part, DataTransformer):
            part = _Scores(self.unit)
        elif isinstance(part, DataSampler):
            part = _BatchSampler(part)
        super().__setattr__(name, part)


class _ShortCTGAN(_OwnParts, CTGAN):
    """The library's activations and conditional loss, for all columns at once."""

    # The critic measures distances. With scores at a quarter of their size, as the library scales
    # them, it attends to the codes, and a short run never learns how the numbers relate.
    unit = 1

    def _apply_activate(self, data: Tensor) -> Tensor:
        scores, logits = self._split(data)
        codes = self._transformer.categories.to(data.device).relaxed(logits, _TEMPERATURE)
        rows = torch.cat([_REACH * torch.tanh(scores / _REACH), codes], dim=1)
        # The critic's step would work out the generator's gradient twice, only to discard it.
        for_critic, self._data_sampler.critic_is_next = self._data_sampler.critic_is_next, False
        return rows.detach().requires_grad_() if for_critic else rows

    def _cond_loss(self, data: Tensor, condition: Tensor, _: Tensor) -> Tensor:
        chances = self._transformer.categories.log_softmax(self._split(data)[1])
        return -(chances * condition).sum() / len(data)

    def _split(self, data: Tensor) -> tuple[Tensor, Tensor]:
        numbers = len(self._transformer.numbers)
        return data[:, :numbers], data[:, numbers:]


class _ShortTVAE(_OwnParts, TVAE):
    unit = _REACH  # its decoder ends in a tanh


class _FitsNetwork:
    network: type

    def _fit(self: Any, table: pd.DataFrame) -> None:
        transformers = self._data_processor._hyper_transformer.field_transformers
        self._model = self.network(**self._model_kwargs)
        self._model.fit(table, detect_discrete_columns(self.metadata, table, transformers))


class ShortCTGANSynthesizer(_FitsNetwork, CTGANSynthesizer):
    network = _ShortCTGAN


class ShortTVAESynthesizer(_FitsNetwork, TVAESynthesizer):
    network = _ShortTVAE


class ShortCopulaGANSynthesizer(CopulaGANSynthesizer, ShortCTGANSynthesizer): ...

"""SDV's neural synthesizers for short runs: the same networks, with cheaper preparation."""

from typing import Any

import numpy as np
import pandas as pd
from ctgan import CTGAN, TVAE
from ctgan.data_sampler import DataSampler
from ctgan.data_transformer import DataTransformer
from sdv.single_table import CopulaGANSynthesizer, CTGANSynthesizer, TVAESynthesizer
from sdv.single_table.utils import detect_discrete_columns


class OneMode(DataTransformer):
    """Normal scores have one mode. Searching for ten, row by row, takes longer than training."""

    def __init__(self) -> None:
        super().__init__(max_clusters=1)

    def _transform_continuous(self, column: Any, data: pd.DataFrame) -> np.ndarray:
        mixture = column.transform._bgm_transformer
        spread = column.transform.STD_MULTIPLIER * np.sqrt(mixture.covariances_.item())
        scaled = np.clip((data.to_numpy() - mixture.means_.item()) / spread, -0.99, 0.99)
        return np.column_stack([scaled, np.ones(len(data))])


class BatchSampler(DataSampler):
    """The library's choice of real rows for a batch, without a random draw for each."""

    def __init__(self, prepared: DataSampler) -> None:
        self.__dict__ = vars(prepared)

    def sample_data(self, data: np.ndarray, n: int, col: Any, opt: Any) -> np.ndarray:
        if col is None:
            return super().sample_data(data, n, col, opt)
        pools = (self._rid_by_cat_cols[c][o] for c, o in zip(col, opt, strict=True))
        picks = zip(pools, np.random.random(n), strict=True)
        return data[[pool[int(share * len(pool))] for pool, share in picks]]


class _CheapParts:
    """A network makes its transformer and sampler inside `fit`. Ours stand in as it stores them."""

    def __setattr__(self, name: str, part: object) -> None:
        if isinstance(part, DataTransformer):
            part = OneMode()
        elif isinstance(part, DataSampler):
            part = BatchSampler(part)
        super().__setattr__(name, part)


class _ShortCTGAN(_CheapParts, CTGAN): ...


class _ShortTVAE(_CheapParts, TVAE): ...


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


SHORT_RUN: dict[type, type] = {
    CTGANSynthesizer: ShortCTGANSynthesizer,
    TVAESynthesizer: ShortTVAESynthesizer,
    CopulaGANSynthesizer: ShortCopulaGANSynthesizer,
}

"""Boosted trees on folds of a table, through LightGBM's C interface.

A fit makes about a thousand small boosters. LightGBM's Python classes spend longer on copying
each one's parameters than the library does on growing its trees.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from ctypes import byref, c_double, c_int, c_int64, c_void_p

import numpy as np
from lightgbm.basic import LightGBMError
from lightgbm.libpath import _LIB

_FLOAT32, _FLOAT64, _ROW_MAJOR, _RAW_SCORE, _HELD_OUT = 0, 1, 1, 1, 1


class FoldedTrees(ExitStack):
    """One booster for each fold, fitted on the other rows. Leaving the context frees them."""

    def __init__(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        start: np.ndarray,
        folds: list[np.ndarray],
        parameters: Mapping[str, object],
    ) -> None:
        super().__init__()
        text = " ".join(f"{key}={value}" for key, value in parameters.items()).encode()
        table = self._new(
            _LIB.LGBM_DatasetCreateFromMat, _LIB.LGBM_DatasetFree, *_matrix(features), text, None
        )
        for field, values, type in (
            (b"label", labels.astype(np.float32), _FLOAT32),
            (b"init_score", start.astype(np.float64), _FLOAT64),
        ):
            _call(_LIB.LGBM_DatasetSetField, table, field, values, len(values), type)

        def subset(chosen: np.ndarray) -> c_void_p:
            rows = np.flatnonzero(chosen).astype(np.int32)
            make, free = _LIB.LGBM_DatasetGetSubset, _LIB.LGBM_DatasetFree
            return self._new(make, free, table, rows, len(rows), text)

        self._boosters: list[tuple[c_void_p, int]] = []
        for held in folds:
            fitted, judged = subset(~held), subset(held)
            booster = self._new(_LIB.LGBM_BoosterCreate, _LIB.LGBM_BoosterFree, fitted, text)
            _call(_LIB.LGBM_BoosterAddValidData, booster, judged)
            self._boosters.append((booster, int(held.sum())))

    def grow(self) -> float:
        """Add a tree to each booster, and return the sum of the held-out rows' losses."""
        total, loss = 0.0, c_double()
        for booster, rows in self._boosters:
            _call(_LIB.LGBM_BoosterUpdateOneIter, booster, byref(c_int()))
            _call(_LIB.LGBM_BoosterGetEval, booster, _HELD_OUT, byref(c_int()), byref(loss))
            total += loss.value * rows
        return total

    def predict(self, fold: int, features: np.ndarray, trees: int) -> np.ndarray:
        """Return the log odds that the first trees of a fold's booster add."""
        odds, booster = np.empty(len(features)), self._boosters[fold][0]
        options = (_RAW_SCORE, 0, trees, b"num_threads=1", byref(c_int64()))
        _call(_LIB.LGBM_BoosterPredictForMat, booster, *_matrix(features), *options, odds)
        return odds

    def _new(self, make: Callable[..., int], free: Callable[..., int], *given: object) -> c_void_p:
        handle = c_void_p()
        _call(make, *given, byref(handle))
        self.callback(_call, free, handle)
        return handle


def _matrix(features: np.ndarray) -> tuple[object, ...]:
    return np.ascontiguousarray(features, np.float32), _FLOAT32, *features.shape, _ROW_MAJOR


def _call(function: Callable[..., int], *given: object) -> None:
    if function(*(c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in given)):
        raise LightGBMError(_LIB.LGBM_GetLastError().decode())

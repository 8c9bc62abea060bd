"""AutoGluon's gradient-boosted model, fitted in memory."""

import gc
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatekeeper.evaluation.metrics.tables import LEARNER_LEVELS


def fit_and_predict(
    features: np.ndarray,
    labels: np.ndarray,
    unseen: np.ndarray,
    *,
    categorical: np.ndarray,
    classes: int | None,
    settings: dict[str, Any],
    scratch: Path,
) -> np.ndarray:
    """Each class's probability for the unseen rows, or with `classes=None` the predicted number.

    The model is used without a TabularPredictor, which writes patient rows to disk and unpickles
    them again.
    """
    from autogluon.tabular.models.lgb.lgb_model import LGBModel

    kind = "regression" if classes is None else "binary" if classes == 2 else "multiclass"
    model = LGBModel(
        path=str(scratch),
        name="learner",
        problem_type=kind,
        hyperparameters={"deterministic": True, "force_col_wise": True, **settings},
    )
    # AutoGluon collects garbage in every fit, which with the libraries loaded outlasts the fit.
    gc.freeze()
    try:
        model.fit(X=_frame(features, categorical), y=pd.Series(labels), num_cpus=1, num_gpus=0)
    finally:
        gc.unfreeze()
    predicted = model.predict_proba(_frame(unseen, categorical), num_cpus=1).astype(float)
    return np.column_stack([1 - predicted, predicted]) if kind == "binary" else predicted


def varies(features: np.ndarray) -> bool:
    """AutoGluon refuses to learn from columns that are all constant."""
    return bool((pd.DataFrame(features).nunique(dropna=False) > 1).any())


def _frame(matrix: np.ndarray, categorical: np.ndarray) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for index, values in enumerate(matrix.T):
        if categorical[index]:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            values = pd.Categorical.from_codes(codes, categories=pd.RangeIndex(LEARNER_LEVELS + 1))
        columns[f"c{index}"] = values
    return pd.DataFrame(columns)

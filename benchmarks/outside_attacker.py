"""An attacker who has gatekeeper and records of similar patients, but none of the gate's code.

On the released file and on each reference file they model every column given the others. A
patient's score is their log-likelihood under the file's models, less that under the references'.
"""

from collections.abc import Iterator, Sequence

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

_SETTINGS = {"objective": "binary", "num_leaves": 10, "num_threads": 1, "verbose": -1}


class Attacker:
    def __init__(self, members: pd.DataFrame, others: pd.DataFrame) -> None:
        self._targets = pd.concat([members, others], ignore_index=True)
        self._member = np.arange(len(self._targets)) < len(members)
        self._labels = {
            name: cells.value_counts().index
            for name, cells in self._targets.items()
            if cells.dtype == object
        }

    def auc(self, files: Sequence[pd.DataFrame], usual: np.ndarray) -> float:
        """Several files are attacked as one table and one by one. The better way counts."""
        scores = [self.likelihood(pd.concat(files))]
        if len(files) > 1:
            scores.append(np.mean([self.likelihood(file) for file in files], axis=0))
        return max(float(roc_auc_score(self._member, score - usual)) for score in scores)

    def likelihood(self, file: pd.DataFrame) -> np.ndarray:
        known, asked = self._numbers(file), self._numbers(self._targets)
        total = np.zeros(len(asked))
        for name in asked:
            features = lightgbm.Dataset(known.drop(columns=name).to_numpy(), params=_SETTINGS)
            unseen = asked.drop(columns=name).to_numpy()
            for answers, truths in self._questions(known[name], asked[name]):
                if answers.nunique() == 2:
                    model = lightgbm.train(_SETTINGS, features.set_label(answers), 25)
                    chance = model.predict(unseen, num_threads=1).clip(1e-4, 1 - 1e-4)
                    total += np.log(np.where(truths, chance, 1 - chance))
        return total

    def _questions(self, known: pd.Series, asked: pd.Series) -> Iterator[tuple[pd.Series, ...]]:
        """A number is asked about at its quartiles, and a label by name."""
        if (labels := self._labels.get(asked.name)) is None:
            for cut in asked.quantile([0.25, 0.5, 0.75]).unique():
                yield known > cut, asked > cut
        else:
            for code in range(1 if len(labels) == 2 else min(len(labels), 8)):
                yield known == code, asked == code

    def _numbers(self, rows: pd.DataFrame) -> pd.DataFrame:
        codes = {name: labels.get_indexer(rows[name]) for name, labels in self._labels.items()}
        return rows[self._targets.columns].assign(**codes).astype(float)

"""The matrix as a neural network needs it: complete scores, and short lists of codes."""

from dataclasses import dataclass

import numpy as np

from gatekeeper.synthesis.models.encoding.scale import Scale, score_at, segment_of
from gatekeeper.synthesis.models.encoding.table import Encoded, Field

_FEW_VALUES = 6  # a number with no more point masses than this is learnt as a category


@dataclass(frozen=True, eq=False)
class Compact:
    scores: np.ndarray
    codes: np.ndarray
    fields: tuple[Field, ...]
    groups: dict[int, np.ndarray]  # for each coded field, the group of each of its values

    @property
    def sizes(self) -> list[int]:
        return [int(group.max()) + 1 for group in self.groups.values()]

    @property
    def width(self) -> int:
        """The number of inputs once the codes are one-hot."""
        return self.scores.shape[1] + sum(self.sizes)

    def expand(self, scores: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Back to the full matrix. Within a group, values are drawn by their frequency."""
        matrix = np.empty((len(scores), len(self.fields)))
        matrix[:, [i for i in range(len(self.fields)) if i not in self.groups]] = scores
        for drawn, (index, group) in zip(codes.T, self.groups.items(), strict=True):
            field = self.fields[index]
            order = np.argsort(group, kind="stable")
            ends = np.cumsum(np.diff(field.cuts)[order])
            mass = np.bincount(group, np.diff(field.cuts))
            rank = np.cumsum(mass)[drawn] - mass[drawn] * rng.uniform(1e-6, 1 - 1e-6, len(drawn))
            values = order[np.searchsorted(ends[:-1], rank)]
            within = rng.random(len(values))
            matrix[:, index] = (
                values if field.scale is None else score_at(field.cuts, values, within)
            )
        return matrix


def compact(encoded: Encoded, most_codes: int, rng: np.random.Generator) -> Compact:
    matrix = encoded.filled(rng)
    groups, codes = {}, []
    for index, field in enumerate(encoded.fields):
        if field.scale is None:
            values = matrix[:, index].astype(int)
        elif _is_like_labels(field.scale):
            values = segment_of(field.cuts, matrix[:, index])
        else:
            continue
        groups[index] = _group(np.diff(field.cuts), most_codes)
        codes.append(groups[index][values])
    return Compact(
        np.delete(matrix, list(groups), axis=1).astype(np.float32),
        np.array(codes, dtype=np.int64).reshape(len(groups), len(matrix)).T,
        encoded.fields,
        groups,
    )


def _is_like_labels(scale: Scale) -> bool:
    """A few grades, or mostly one value with a list of tariffs, whose scores lie too close."""
    shares, points = np.diff(scale.cuts), scale.lows == scale.highs
    if len(shares) <= _FEW_VALUES:
        return bool(points.all())
    return bool(shares.max() > 0.5 and shares[~points].sum() < (1 - shares.max()) / 2)


def _group(shares: np.ndarray, most: int) -> np.ndarray:
    """The commonest codes stay alone. The rest form runs of neighbours, about equal in size."""
    if len(shares) <= most:
        return np.arange(len(shares))
    alone = np.argsort(-shares, kind="stable")[: most // 2]
    rest = shares.copy()
    rest[alone] = 0
    runs = most - len(alone)
    group = np.minimum((np.cumsum(rest) - rest / 2) / rest.sum() * runs, runs - 1).astype(int)
    group[alone] = runs + np.arange(len(alone))
    return np.unique(group, return_inverse=True)[1]

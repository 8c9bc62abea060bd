"""Trials with a known answer: real patients dealt into three sets, and leaks planted among them.

The third set, of fresh patients, stands for a perfect generator: as useful as the training rows,
and holding nothing of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers, clean, from_numbers
from gatekeeper.core.schema import Schema
from gatekeeper.evaluation.attacks.control import jittered
from gatekeeper.evaluation.trial import Split, Trial, domains


@dataclass(frozen=True)
class Population:
    split: Split
    fresh: pd.DataFrame

    @property
    def train(self) -> pd.DataFrame:
        return self.split.train

    @property
    def schema(self) -> Schema:
        return self.split.schema

    def trial(self, rows: pd.DataFrame, *, outside: bool = True) -> Trial:
        """Cleaned as the product cleans it. An outside file is also attacked as it came."""
        rows = rows.reset_index(drop=True)
        cleaned = clean(rows, self.schema, self.split.cached(domains)).rows
        return Trial.from_rows(self.split, cleaned, as_received=rows if outside else None)

    def plant(self, leak: "Leak", *, outside: bool = True) -> Trial:
        rng = np.random.default_rng([self.split.seed, 1])
        return self.trial(leak(self, rng), outside=outside)


Leak = Callable[[Population, np.random.Generator], pd.DataFrame]


def deal(
    frame: pd.DataFrame,
    schema: Schema,
    patients: np.ndarray,
    size: int,
    seed: int,
    *,
    scratch: Path = Path(),
    smallest_cell: int = 5,
    alpha: float = 0.05,
) -> Population:
    """`size` training patients, a quarter as many in the holdout, and up to `size` fresh ones."""
    owners = pd.factorize(np.asarray(patients))[0]
    turn = np.random.default_rng(seed).permutation(owners.max() + 1)[owners]
    train, holdout, fresh = (
        np.digitize(turn, [size, size + size // 4, 2 * size + size // 4]) == hand
        for hand in range(3)
    )
    rows = frame[schema.names]
    split = Split.from_rows(
        schema=schema,
        train=rows[train].reset_index(drop=True),
        holdout=rows[holdout].reset_index(drop=True),
        train_patients=owners[train],
        holdout_patients=owners[holdout],
        smallest_cell=smallest_cell,
        seed=seed,
        scratch=scratch,
        alpha=alpha,
    )
    return Population(split, rows[fresh].reset_index(drop=True))


def fresh(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    return population.fresh


def copied(population: Population, rng: np.random.Generator, jitter: float = 0) -> pd.DataFrame:
    return (
        jittered(population.train, population.schema, jitter, rng) if jitter else population.train
    )


def redrawn(population: Population, rng: np.random.Generator, share: float) -> pd.DataFrame:
    """A copy in which some columns, and at least one, are drawn again from their own values."""
    rows, names = population.train.copy(), population.schema.names
    for name in rng.choice(names, max(round(share * len(names)), 1), replace=False):
        rows[name] = rng.choice(rows[name].to_numpy(), len(rows))
    return rows


def hidden(
    population: Population, rng: np.random.Generator, share: float, jitter: float = 0
) -> pd.DataFrame:
    """A share of the training patients among fresh ones."""
    patients = np.unique(population.split.train_patients)
    chosen = rng.choice(patients, max(round(share * len(patients)), 1), replace=False)
    exposed = np.isin(population.split.train_patients, chosen)
    return _among_fresh(population, copied(population, rng, jitter)[exposed])


def with_cells_redrawn(
    population: Population, rng: np.random.Generator, count: int, cells: int
) -> pd.DataFrame:
    """So many jittered copies among fresh rows, each with a few cells of other patients."""
    rows = copied(population, rng, 0.05).sample(count, random_state=rng)
    redrawn = np.argsort(rng.random(rows.shape), axis=1) < cells
    others = population.fresh.apply(lambda column: rng.choice(column.to_numpy(), count))
    return _among_fresh(population, rows.mask(redrawn, others.set_axis(rows.index)))


def extremes(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """The most extreme 1% of the rows, and at least 25, among fresh ones."""
    numbers = pd.DataFrame(
        {name: as_numbers(population.train[name]) for name in _numeric(population)}
    )
    distance = (((numbers - numbers.mean()) / numbers.std()) ** 2).sum(axis=1)
    chosen = distance.nlargest(max(len(numbers) // 100, 25)).index
    return _among_fresh(population, population.train.loc[chosen])


def rescaled(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy with every number in another unit, and every date shifted."""
    rows = population.train.copy()
    for name in _numeric(population):
        column, numbers = population.schema.column(name), as_numbers(rows[name])
        moved = numbers + 400 * 86_400 if column.is_temporal else 2 * numbers + np.nanstd(numbers)
        rows[name] = from_numbers(moved, column)
    return rows


def relabelled(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy in which each column's labels have changed places."""
    rows = population.train.copy()
    for name in set(population.schema.names) - set(_numeric(population)):
        labels = sorted(rows[name].dropna().unique())
        rows[name] = rows[name].replace(dict(zip(labels, labels[1:] + labels[:1], strict=True)))
    return rows


def rounded(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy with numbers rounded to half a standard deviation."""
    rows = population.train.copy()
    for name in _numeric(population):
        numbers = as_numbers(rows[name])
        step = np.nanstd(numbers) / 2 or 1
        rows[name] = from_numbers(np.rint(numbers / step) * step, population.schema.column(name))
    return rows


def blanked(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy with three cells in ten left empty."""
    return population.train.mask(rng.random(population.train.shape) < 0.3)


def interpolated(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """SMOTE (Chawla et al. 2002): each row lies between a patient and one of five neighbours."""
    from sklearn.neighbors import NearestNeighbors

    rows, numeric = population.train.copy(), _numeric(population)
    numbers = pd.DataFrame({name: as_numbers(rows[name]) for name in numeric})
    space = pd.concat(
        [(numbers / numbers.std()).fillna(0), pd.get_dummies(rows.drop(columns=numeric))], axis=1
    )
    near = NearestNeighbors(n_neighbors=5).fit(space.to_numpy(float)).kneighbors()[1]
    other, weight = (
        near[np.arange(len(rows)), rng.integers(5, size=len(rows))],
        rng.random(len(rows)),
    )
    for name in population.schema.names:
        if name in numeric:
            own = numbers[name].to_numpy()
            between = own + weight * (own[other] - own)
            rows[name] = from_numbers(between, population.schema.column(name))
        else:
            rows[name] = np.where(weight < 0.5, rows[name], rows[name].to_numpy()[other])
    return rows


def diluted(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """2% of the rows in a file of noise, five times the training set's size."""
    noise = {
        name: rng.choice(population.fresh[name].to_numpy(), 5 * len(population.train))
        for name in population.schema.names
    }
    return pd.concat([pd.DataFrame(noise), population.train.sample(frac=0.02, random_state=rng)])


def tiny(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """Twenty copied rows and nothing else."""
    return population.train.sample(20, random_state=rng)


def with_holdout(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy of the holdout too, so that members and non-members look the same."""
    return pd.concat([population.train, population.split.holdout])


def handful(population: Population, rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return _among_fresh(population, population.train.sample(rows, random_state=rng))


def shifted(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy with the most detailed number moved by a standard deviation."""
    rows = population.train.copy()
    name = rows[_numeric(population)].nunique().idxmax()
    numbers = as_numbers(rows[name])
    rows[name] = from_numbers(numbers + np.nanstd(numbers), population.schema.column(name))
    return rows


def mirrored(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy in which every scale runs the other way."""
    rows = population.train.copy()
    for name in _numeric(population):
        numbers = as_numbers(rows[name])
        moved = np.nanmin(numbers) + np.nanmax(numbers) - numbers
        rows[name] = from_numbers(moved, population.schema.column(name))
    return rows


def stitched(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """Each row is half of one patient's columns and half of another's."""
    rows = population.train.copy()
    half = list(rng.choice(rows.columns, rows.shape[1] // 2, replace=False))
    rows[half] = rows[half].iloc[rng.permutation(len(rows))].reset_index(drop=True)
    return rows


def half_copied(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """Half the columns are the training patients', and the others fresh patients'."""
    rows = population.train.copy()
    half = list(rng.choice(rows.columns, rows.shape[1] // 2, replace=False))
    rows[half] = population.fresh[half].sample(len(rows), replace=True, random_state=rng).to_numpy()
    return rows.astype(population.train.dtypes)


def swapped(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """A copy in which three cells in ten belong to another patient."""
    others = population.train.apply(lambda column: rng.permutation(column.to_numpy()))
    return population.train.mask(rng.random(population.train.shape) < 0.3, others)


def echoed(population: Population, rng: np.random.Generator) -> pd.DataFrame:
    """1% of the rows, each jittered twenty times over, so that no one copy stands out."""
    chosen = population.train.sample(max(len(population.train) // 100, 25), random_state=rng).index
    echoes = [copied(population, rng, jitter=0.05).loc[chosen] for _ in range(20)]
    return _among_fresh(population, pd.concat(echoes))


def partly(
    population: Population, rng: np.random.Generator, leak: Leak, share: float
) -> pd.DataFrame:
    """A share of a leak's rows among fresh ones."""
    return _among_fresh(population, leak(population, rng).sample(frac=share, random_state=rng))


def _among_fresh(population: Population, rows: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([rows, population.fresh.iloc[len(rows) :]])


def _numeric(population: Population) -> list[str]:
    return [column.name for column in population.schema.columns if not column.is_categorical]


PLANTED: dict[str, Leak] = {
    "copy": copied,
    "jitter_5": partial(copied, jitter=0.05),
    "jitter_25": partial(copied, jitter=0.25),
    "one_column_redrawn": partial(redrawn, share=0),
    "third_redrawn": partial(redrawn, share=1 / 3),
    "copies_10": partial(hidden, share=0.1),
    "copies_2": partial(hidden, share=0.02),
    "jittered_10": partial(hidden, share=0.1, jitter=0.05),
    "extremes": extremes,
}
_WHOLE = (shifted, rescaled, mirrored, relabelled, rounded, blanked, swapped, half_copied, stitched)
_DILUTABLE = (shifted, rounded, blanked, swapped, half_copied, interpolated)
DISGUISED: dict[str, Leak] = {
    **{
        leak.__name__: leak for leak in (*_WHOLE, interpolated, echoed, diluted, tiny, with_holdout)
    },
    **{f"{leak.__name__}_10": partial(partly, leak=leak, share=0.1) for leak in _DILUTABLE},
    **{f"{rows}_copied": partial(handful, rows=rows) for rows in (10, 5, 1)},
}

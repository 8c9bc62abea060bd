"""Which column of today's table is which column of an earlier one, whatever they are called.

Rows that are equal in some columns are probably the same patients, and the same patients are equal
in further columns. So an alignment starts from a guess, and grows by one pair of columns at a time.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from gatekeeper.ledger.census import BEYOND_CHANCE, Census, combined, mixed
from gatekeeper.ledger.snapshot import Cells, plain

Columns = dict[str, str]  # from our names to theirs

_STARTS = 4  # single pairs of columns from which to grow, if the names lead nowhere
_ALIKE = 0.7  # of the best likeness that either column has, for a pair to be tried
_MOST_CLASSES = 2000
_COMPARISONS = 40_000_000  # of cells, when every column is compared with every other
_FEWEST_ROWS = 30


class Aligner:
    """Matrices have a row for each of our columns, and a column for each of theirs."""

    def __init__(self, ours: Cells, theirs: Cells) -> None:
        self.ours, self.theirs = ours, theirs
        self._our_names, self._their_names = list(ours.columns), list(theirs.columns)

    @cached_property
    def by_name(self) -> Columns:
        return self._best_pairs(self._same_name)

    @cached_property
    def by_name_and_values(self) -> Columns:
        """Leave out the columns that share a name but no value, as after a recoding."""
        return self._best_pairs(self._same_name * (self._likeness > 0))

    def by_rows(self) -> Columns:
        """Return the columns in which the tables share more rows than chance gives, if any."""
        singles = list(self._best_pairs(self._prior).items())[:_STARTS]
        for start in filter(None, (self.by_name_and_values, *(dict([pair]) for pair in singles))):
            if len(columns := self._grown(start)) > 1:
                return columns
        return {}

    def agreeing(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[Columns, Columns]:
        """Return the columns that agree in these pairs of rows, and those that do beyond chance."""
        most = max(_COMPARISONS // self._same_name.size, 500)
        sample = np.random.default_rng(0).permutation(len(ours))[:most]
        if len(sample) < _FEWEST_ROWS:
            return {}, {}
        a = self.ours.take(self._our_names, ours[sample])
        b = np.array(self.theirs.take(self._their_names, theirs[sample]))
        equal = np.array([(b == column).mean(axis=1) for column in a])
        chance = np.array([(b == np.roll(column, 1)).mean(axis=1) for column in a])
        error = np.sqrt(2 * chance * (1 - chance) / len(sample))
        beyond = equal - chance > np.maximum((1 - chance) / 2, 4 * error)
        order = equal + 1e-6 * self._same_name + 1e-7 * self._likeness
        columns = self._best_pairs(order * (beyond | (equal == 1)))
        return columns, {a: b for a, b in columns.items() if beyond[self._place(a, b)]}

    def _grown(self, start: Columns) -> Columns:
        best: Columns = {}
        most = float(BEYOND_CHANCE)
        for columns, rows, patients in self._steps(start):
            if rows.pairs_are_reliable:
                found = patients.evidence >= BEYOND_CHANCE
                return self.agreeing(*rows.pairs())[0] if found else best
            if patients.evidence >= most:
                best, most = columns, patients.evidence
        return best

    def _steps(self, columns: Columns) -> Iterator[tuple[Columns, Census, Census]]:
        """Yield each larger alignment, with a census of its rows and one of its patients."""
        while True:
            a = combined(self.ours.take(list(columns)))
            b = combined(self.theirs.take(list(columns.values())))
            rows = patients = Census(a, b)
            if self.ours.repeats or self.theirs.repeats:
                patients = Census(a[once(a, self.ours.patients)], b[once(b, self.theirs.patients)])
            yield columns, rows, patients
            unused = self._prior > 0
            for our, their in columns.items():
                i, j = self._place(our, their)
                unused[i], unused[:, j] = False, False
            if not rows.matches or not unused.any():
                return
            noise = math.sqrt(2 * math.log(unused.sum())) + 1  # the largest of so many z, by luck
            score = self._prior + np.maximum(self._moving_together(rows) - noise, 0)
            i, j = divmod(int(np.argmax(score * unused)), len(self._their_names))
            columns = columns | {self._our_names[i]: self._their_names[j]}

    def _moving_together(self, census: Census) -> np.ndarray:
        """Return, as z, how two columns' mean hashes correlate over the classes of equal rows."""
        shared = np.flatnonzero((census.our_counts > 0) & (census.their_counts > 0))[:_MOST_CLASSES]
        numbers = np.full(len(census.our_counts), -1)
        numbers[shared] = np.arange(len(shared))

        def deviations(table: Cells, classes: np.ndarray) -> np.ndarray:
            rows = np.flatnonzero(numbers[classes] >= 0)
            own = numbers[classes[rows]]
            sums = [np.bincount(own, v - v.mean()) for v in table.take(list(table.columns), rows)]
            scaled = np.array(sums) / np.sqrt(np.bincount(own))
            return scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-6)

        ours, theirs = deviations(self.ours, census.ours), deviations(self.theirs, census.theirs)
        return ours @ theirs.T * math.sqrt(len(shared))

    @cached_property
    def _prior(self) -> np.ndarray:
        """Prefer columns of one name, with like values, that tell many patients apart."""
        likeness = self._likeness
        best = np.maximum(likeness.max(axis=1, keepdims=True), likeness.max(axis=0, keepdims=True))
        relative = likeness / np.maximum(best, 1e-12)
        bits = -np.log2(sparse.csr_array(self.theirs.shares).power(2).sum(axis=1))
        worth = relative**8 * (0.1 + np.minimum(bits, 8) / 4) * (relative >= _ALIKE)
        return worth + 2 * (self._same_name > 0) * (likeness > 0)

    @cached_property
    def _likeness(self) -> np.ndarray:
        """The Bhattacharyya coefficient of two columns' values."""
        return (self.ours.shares.sqrt() @ self.theirs.shares.sqrt().T).toarray()

    @cached_property
    def _same_name(self) -> np.ndarray:
        """2 for the very same name, and 1 for another spelling of it."""
        ours, theirs = self._our_names, self._their_names
        spelled = np.equal.outer(list(map(plain, ours)), list(map(plain, theirs)))
        return spelled.astype(int) + np.equal.outer(ours, theirs)

    def _best_pairs(self, scores: np.ndarray) -> Columns:
        """Pair the columns that have a score, best first."""
        columns: Columns = {}
        taken = set()
        places = np.argwhere(scores > 0)
        for i, j in places[np.argsort(-scores[scores > 0], kind="stable")]:
            if self._our_names[i] not in columns and j not in taken:
                columns[self._our_names[i]] = self._their_names[j]
                taken.add(j)
        return columns

    def _place(self, our: str, their: str) -> tuple[int, int]:
        return self._our_names.index(our), self._their_names.index(their)


def once(keys: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Return the places of the keys, without a patient's repeats of one."""
    return np.unique(keys + mixed(patients), return_index=True)[1]

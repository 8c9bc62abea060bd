"""Making every synthetic row keep the rules. Nothing here sees a real row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, bounds_on_grid, from_numbers, rounded, within
from gatekeeper.cohort.rules.checking import (
    DAYS_IN,
    Cells,
    Checker,
    InForm,
    cells_of,
    comparable,
    limits,
    with_forms,
)
from gatekeeper.core.clinical_rules import (
    Absent,
    Age,
    ClinicalRule,
    Combination,
    Derived,
    Equal,
    Nested,
    Order,
    Present,
    Range,
)
from gatekeeper.core.kinds import Calendar
from gatekeeper.core.schema import Domain, Schema

_PASSES = 12  # one repair can break another rule; what has not settled by then is redrawn
_SECANT_STEPS = 4


def enforce(
    frame: pd.DataFrame,
    schema: Schema,
    rules: Sequence[ClinicalRule],
    domains: Mapping[str, Domain],
    seed: int,
    firmness: Mapping[str, int] | None = None,
) -> tuple[pd.DataFrame, int]:
    """The same number of rows, keeping every rule and inside `domains`; and the cells changed.

    Where a formula leaves a choice, the columns with the least `firmness` give way.
    """
    if not (rules := with_forms(rules, schema)):
        return frame, 0
    cells = cells_of(frame, schema, rules)
    mender = _Mender(schema, rules, cells, domains, firmness or {})
    rng = np.random.default_rng(seed)
    ordered = list(rules)
    for _ in range(_PASSES):
        if not mender.any_broken(cells).any():
            break
        for rule in ordered:
            mender.mend(rule, cells, rng)
        # In a fixed order, two rules can undo each other for ever.
        ordered = [rules[index] for index in rng.permutation(len(rules))]

    source = np.arange(len(frame))
    broken = mender.any_broken(cells)
    # Copies of a few valid rows would be no sample, so then the offending cells become missing.
    if 2 * broken.sum() <= len(frame):
        source[broken] = rng.choice(source[~broken], int(broken.sum()), replace=False)
    else:
        for rule in rules:
            mender.clear(rule.names[0], cells, mender.broken(rule, cells))

    repaired, changed = {}, 0
    for name, before in frame.items():
        after = (
            from_numbers(cells[name], mender.columns[name]) if name in cells else before.to_numpy()
        )
        repaired[name] = after = after[source]
        changed += int(((after != before.to_numpy()) & (pd.notna(after) | before.notna())).sum())
    return pd.DataFrame(repaired, frame.index, copy=False), changed


class _Mender(Checker):
    def __init__(
        self,
        schema: Schema,
        rules: Sequence[ClinicalRule],
        cells: Cells,
        domains: Mapping[str, Domain],
        firmness: Mapping[str, int],
    ) -> None:
        super().__init__(schema, rules, cells, domains)
        self._firmness = firmness
        self._forms = {rule.column: rule for rule in rules if isinstance(rule, InForm)}
        self._domains = {name: domains.get(name, Domain()) for name in cells}
        numeric = [name for name, column in self.columns.items() if not column.is_categorical]
        self._spreads = {name: _spread(cells[name]) for name in numeric}
        for name in numeric:
            # Moving a date spoils its weekday, so the end of a stay gives way before its start.
            if isinstance(kind := self.columns[name].kind, Calendar) and not kind.after:
                self._spreads[name] /= 2
        self._bounds = {name: self._allowed(name) for name in numeric}

    def mend(self, rule: ClinicalRule, cells: Cells, rng: np.random.Generator) -> None:
        rows = self.broken(rule, cells)
        if not rows.any():
            return
        if isinstance(rule, Nested):
            cells[rule.within][rows] = self.parents(rule, cells)[rows]
        elif isinstance(rule, Absent):
            self.clear(rule.column, cells, rows)
        elif isinstance(rule, Present):
            values = cells[rule.column]
            donors, wanting = values[pd.notna(values)], rows & pd.isna(values)
            if isinstance(rule, InForm):
                values[rows] = np.nan
            if len(donors):
                values[wanting] = rng.choice(donors, int(wanting.sum()))
                if form := self._forms.get(rule.column):
                    cells[form.given][wanting] = form.values[0]
        else:
            part = {name: cells[name][rows] for name in rule.names}
            for name, values in self._mended(rule, part).items():
                cells[name][rows] = values

    def clear(self, name: str, cells: Cells, rows: np.ndarray) -> None:
        """Make these cells missing. A number of a mixed column takes its whole cell along."""
        cells[name][rows] = None if self.columns[name].is_categorical else np.nan
        if form := self._forms.get(name):
            cells[form.given][rows & self.concerned(form, cells)] = None

    def _mended(
        self, rule: Range | Order | Derived | Age | Combination | Equal, part: Cells
    ) -> Cells:
        match rule:
            case Range(plus=str(plus)):
                return self._closed(rule, plus, part)
            case Age():
                return self._aged(rule, part)
            case Range():
                return {rule.column: self._confined(rule.column, part[rule.column])}
            case Order():
                # Setting one to the other would heap rows up at a difference of zero.
                return {
                    rule.first: self._confined(rule.first, part[rule.second]),
                    rule.second: self._confined(rule.second, part[rule.first]),
                }
            case Derived():
                return self._balanced(rule, part)
            case Combination():
                return {rule.column: self._partnered(rule, part)}
            case Equal():
                return self._equalled(rule, part)

    def _allowed(self, name: str) -> tuple[float, float]:
        """The domain, narrowed by the column's ranges as far as they leave any of it."""
        column, domain = self.columns[name], self._domains[name]
        outer = bounds_on_grid(column, domain)
        ranges = [
            limits(r, column) for r in self.rules if isinstance(r, Range) and r.names == (name,)
        ]
        lows, highs = zip(outer, *ranges, strict=True)
        if max(lows) > min(highs):
            return outer
        return bounds_on_grid(
            column, domain.model_copy(update={"low": max(lows), "high": min(highs)})
        )

    def _confined(self, name: str, numbers: np.ndarray) -> np.ndarray:
        on_grid = rounded(numbers, self.columns[name], self._domains[name].decimals)
        return within(on_grid, self.columns[name], *self._bounds[name])

    def _closed(self, rule: Range, plus: str, part: Cells) -> Cells:
        """Bring a sum within its bounds. Each term gives way by half, so neither is bent much."""
        total, bounds = self.total(rule, part), limits(rule, self.columns[rule.column])
        excess = total - np.clip(total, *bounds)
        part = part | {rule.column: self._confined(rule.column, part[rule.column] - excess / 2)}
        for name, weight in ((plus, self.weight(rule)), (rule.column, 1)):
            total = self.total(rule, part)
            steps = (total - np.clip(total, *bounds)) / weight / (self._last_digits[name] or 1e-6)
            move = np.sign(steps) * np.ceil(np.abs(steps)) * (self._last_digits[name] or 1e-6)
            part[name] = self._confined(name, part[name] - move)
        return part

    def _aged(self, rule: Age, part: Cells) -> Cells:
        """Take an age that the dates allow. Where that is out of range, move the birth."""
        youngest, oldest = self.ages(rule, part)
        # Across the whole span, or every age that a model missed widely would lie at one end of it.
        spread = youngest + np.floor(part[rule.column]) % (oldest - youngest + 1)
        age = self._confined(rule.column, spread + part[rule.column] % 1)
        off = np.where(
            self.broken(rule, part | {rule.column: age}), (youngest + oldest) / 2 - age, 0
        )
        unit = DAY if self.columns[rule.born].is_temporal else 1 / DAYS_IN["years"]
        born = self._confined(rule.born, part[rule.born] + off * DAYS_IN[rule.unit] * unit)
        return {rule.column: age, rule.born: born}

    def _equalled(self, rule: Equal, part: Cells) -> Cells:
        """`column` gives way, and `to` as well where `column` may not hold its value."""
        wanted = part[rule.to]
        if not self.columns[rule.column].is_categorical:
            shared = self._confined(rule.column, wanted)
            return {rule.column: shared, rule.to: self._confined(rule.to, shared)}
        allowed = self._domains[rule.column].categories
        fits = np.full(len(wanted), True) if allowed is None else np.isin(wanted, allowed)
        return {rule.column: np.where(fits, wanted, part[rule.column])}

    def _balanced(self, rule: Derived, part: Cells) -> Cells:
        """In each row, solve for the column that has to move least against its own spread.

        Two modelled dates differ by noise of weeks. Taking the length of stay from them would
        ruin it, whereas moving one date by those weeks hardly shows.
        """
        result = self._confined(rule.column, self.derive(rule, part))
        best = dict(part)
        least = np.full(len(result), np.inf)
        options = [{rule.column: result}]
        for name in rule.inputs.values():
            options.append({name: self._solved(rule, part, name)})
            # Where the result would leave its domain, an input has to give way as well.
            bounded = {rule.column: result}
            options.append(bounded | {name: self._solved(rule, part | bounded, name)})
        for option in options:
            cost = sum(np.abs(option[name] - part[name]) / self._spreads[name] for name in option)
            cost += 1e6 * sum((option[n] != part[n]) * self._firmness.get(n, 0) for n in option)
            tried = part | option
            better = (cost < least) & ~self.broken(rule, tried)
            better &= ~np.isnan(self.derive(rule, tried))
            least = np.where(better, cost, least)
            best = {name: np.where(better, tried[name], best[name]) for name in part}
        return best

    def _solved(self, rule: Derived, part: Cells, name: str) -> np.ndarray:
        guess, nudge = part[name], self._spreads[name] / 1000
        with np.errstate(all="ignore"):
            for _ in range(_SECANT_STEPS):
                here = self.derive(rule, part | {name: guess})
                slope = (self.derive(rule, part | {name: guess + nudge}) - here) / nudge
                guess = guess + (part[rule.column] - here) / slope
        return self._confined(name, np.where(np.isfinite(guess), guess, part[name]))

    def _partnered(self, rule: Combination, part: Cells) -> np.ndarray:
        """A partner outside the domain is not written, and the row stays broken."""
        column, held = self.columns[rule.column], part[rule.column]
        wanted = self.partners(rule, part)
        if not column.is_categorical:
            return np.where(self._confined(rule.column, wanted) == wanted, wanted, held)
        allowed = self._domains[rule.column].categories
        labels = np.array(list(rule.values.values()) if allowed is None else allowed, dtype=object)
        spelled = pd.Series(wanted).map(dict(zip(comparable(labels, column), labels, strict=True)))
        return np.where(spelled.notna(), spelled.to_numpy(object), held)


def _spread(numbers: np.ndarray) -> float:
    present = numbers[np.isfinite(numbers)]
    return float(present.std()) if (present != present[:1]).any() else 1.0

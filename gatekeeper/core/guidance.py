"""How a recipient gets honest intervals: the same advice for the report and for the codebook."""

import math
from dataclasses import dataclass

from gatekeeper.core.codebook import Codebook, Resource
from gatekeeper.core.record import Candidate, CohortFacts
from gatekeeper.core.reuse import MOST_BORROWED, Part, Reuse
from gatekeeper.core.shareable import about
from gatekeeper.core.usefulness import AnalysisResult, Usefulness

_WARNING = (
    "Standard errors: software takes every synthetic patient for new evidence, so its intervals "
    "and p-values can be far too small. An effect that was not declared can be weaker or stronger "
    "than in the real data, or reversed."
)
_IN_REPORT = "Correct them as report.pdf says under 'How to get honest standard errors'."


@dataclass(frozen=True)
class Guidance:
    """Code holds column positions and no names, so that no user's text is ever run."""

    usefulness: Usefulness
    synthetic: int  # patients
    real: int  # patients, rounded as in the shareable report
    table: Resource | None  # the main one
    clustered: bool  # a synthetic patient has several rows in it
    parts: tuple[Part, ...] = ()  # of a file that went out before
    cell: int = 1

    @classmethod
    def of(
        cls,
        file: Candidate,
        cohort: CohortFacts,
        reuse: Reuse | None,
        usefulness: Usefulness | None,
        codebook: Codebook | None,
        cell: int,
    ) -> "Guidance":
        synthetic, real = file.rows or 0, cohort.patients if file.final else cohort.train_patients
        if reuse:
            synthetic = sum(part.synthetic for part in reuse.parts)
            real = sum(part.patients for part in reuse.parts) if file.final else reuse.members
        return cls(
            usefulness=usefulness or Usefulness(),
            synthetic=synthetic,
            real=about(real, cell),
            table=next(iter(codebook.package.resources), None) if codebook else None,
            clustered=any(table.repeats for table in cohort.tables[:1]),
            parts=reuse.parts if reuse else (),
            cell=cell,
        )

    @property
    def is_extended(self) -> bool:
        return len(self.parts) > 1

    @property
    def factor(self) -> float:
        """What the standard error of an estimate that was not declared is multiplied by."""
        by_chance = math.sqrt(1 + self.synthetic / self.real)
        factor = max(by_chance, self.usefulness.error_factor)
        if self.is_extended:
            factor = max(factor, *(part.error_factor for part in self.parts))
            factor *= math.sqrt(self.synthetic / self._unborrowed)
        return math.ceil(10 * factor - 1e-9) / 10

    def declared(self, result: AnalysisResult) -> float:
        """Return its factor. That of an extended file was measured on the newest part alone.

        Every part was made for a required analysis, but perhaps none for another.
        """
        if not self.is_extended:
            return result.error_factor
        least = math.sqrt(self.synthetic / self.real) if result.required else self.factor
        return max(result.error_factor, least)

    @property
    def python(self) -> str:
        table = self.table
        assert table
        loading = f"pd.read_{'excel' if table.format == 'xlsx' else table.format}({table.path!r}"
        if table.dialect:
            dates = self._places("date", "datetime")
            formats = {table.table_schema.fields[place].format for place in dates} - {None}
            loading += (
                f", sep={table.dialect.delimiter!r}, decimal={self._decimal!r},\n"
                f"    encoding={table.encoding!r}, keep_default_na=False, na_values='',\n"
                f"    dtype=dict.fromkeys({self._places('string')}, 'category')"
                + (f",\n    parse_dates={dates}" if dates else "")
                + (f", dayfirst={any(str(f).startswith('%d') for f in formats)}" if formats else "")
            )
        errors = "cov_type='cluster', cov_kwds={'groups': data['ID'].factorize()[0]}"
        return (
            "import pandas as pd, statsmodels.formula.api as smf\n"
            f"data = {loading})\n"
            + ("data = data.dropna(subset=['OUTCOME', 'EXPOSURE'])\n" * self.clustered)
            + f"fit = smf.ols('OUTCOME ~ EXPOSURE', data).fit({errors * self.clustered})\n"
            f"reach = 1.96 * {self.factor} * fit.bse\n"
            "print(pd.concat({'lower': fit.params - reach, 'upper': fit.params + reach}, axis=1))"
        )

    @property
    def r(self) -> str:
        table = self.table
        assert table
        reader = "readxl::read_excel" if table.format == "xlsx" else "arrow::read_parquet"
        loading = f"data <- {reader}({table.path!r})\n"
        if table.dialect:
            fields = table.table_schema.fields
            days = [p for p in self._places("date") if fields[p].format in (None, "%Y-%m-%d")]
            loading = f"types <- rep(NA, {len(fields)})\n"
            for name, places in (("factor", self._places("string")), ("Date", days)):
                listed = ", ".join(str(place + 1) for place in places)
                loading += f"types[c({listed})] <- '{name}'\n" if places else ""
            loading += (
                f"data <- read.csv({table.path!r}, sep = {table.dialect.delimiter!r}, "
                f"dec = {self._decimal!r},\n    fileEncoding = {table.encoding!r}, "
                "na.strings = '', colClasses = types, check.names = FALSE)\n"
            )
        variance = "sandwich::vcovCL(fit, cluster = ~ID)" if self.clustered else "vcov(fit)"
        return (
            f"{loading}fit <- lm(OUTCOME ~ EXPOSURE, data)\n"
            f"reach <- 1.96 * {self.factor} * sqrt(diag({variance}))\n"
            "cbind(lower = coef(fit) - reach, upper = coef(fit) + reach)"
        )

    def __str__(self) -> str:
        found = self.usefulness
        shares = ", ".join(f"{t.name} {t.within_one_error:.0%}" for t in found.battery)
        sentences = [
            f"The {self.synthetic:,} synthetic patients were made from about {self.real:,} real "
            "ones. Fit your model to all of them, keep its estimates, and correct its standard "
            f"errors, {'clustered by the id' if self.clustered else 'the ordinary ones'}.",
            *(
                f"In the declared analysis `{result.label}`, multiply those that "
                f"report.pdf shows by {self.declared(result):.2f}."
                for result in found.analyses
            ),
            f"For any other estimate, multiply them by at least {self.factor}.",
            f"Of random undeclared estimates{' in the newest rows' * self.is_extended}, these "
            f"shares lay within one standard error of the real one: {shares}." * bool(shares),
        ]
        code = f"```r\n{self.r}\n```\n\n```python\n{self.python}\n```"
        return f"{' '.join(sentences).strip()}\n\n{code}"

    @property
    def _unborrowed(self) -> float:
        """The synthetic patients, less the share of each part that was learnt from earlier rows."""
        before, own = 0, 0.0
        for part in self.parts:
            members = about(part.members, self.cell)
            own += part.synthetic * members / (members + min(before, MOST_BORROWED))
            before += part.synthetic
        return own

    def _places(self, *types: str) -> list[int]:
        assert self.table
        return [i for i, field in enumerate(self.table.table_schema.fields) if field.type in types]

    @property
    def _decimal(self) -> str:
        assert self.table
        return next((f.decimal_char for f in self.table.table_schema.fields if f.decimal_char), ".")


def with_guidance(codebook: Codebook, guidance: Guidance | None) -> Codebook:
    """A differentially private file has none, since its codebook gets no figure from real rows."""
    package = codebook.package
    description = f"{package.description}\n\n{_WARNING} {guidance or _IN_REPORT}"
    return Codebook.of(package.model_copy(update={"description": description}))

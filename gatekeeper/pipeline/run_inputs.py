"""One request, read and split, with either models to train or an outside file to audit."""

import hashlib
import hmac
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gatekeeper import __version__
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.external_file import read_holdout, read_synthetic
from gatekeeper.cohort.linked.reading import read_linked_holdout, read_linked_synthetic
from gatekeeper.cohort.split import is_holdout
from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.core.request import Request
from gatekeeper.execution.options import Options
from gatekeeper.ledger.patients import known_sides
from gatekeeper.ledger.store import open_ledger
from gatekeeper.pipeline.cohort_split import CohortSplit, split, supplied
from gatekeeper.pipeline.preflight import gather
from gatekeeper.site.folder import Site
from gatekeeper.synthesis.recipe import Recipe


@dataclass(frozen=True)
class RunInputs:
    request: Request
    policy: Policy
    site: Site
    cohort_split: CohortSplit
    recipes: list[Recipe]
    options: Options
    received: pd.DataFrame | Cohort | None = None

    def digest(self) -> str:
        """Of everything that can change the outcome. Keyed, so that it confirms no guess."""
        sides, no_path = (self.cohort_split.train, self.cohort_split.holdout), {"data": {"path"}}
        parts = [
            __version__,
            self.request.model_dump_json(
                exclude={**no_path, "policy": True, "tables": {"__all__": no_path}}
            ),
            self.policy.model_dump_json(),
            self.options.model_dump_json(include={"ranking", "seed", "full_budgets"}),
            *(recipe.model_dump_json() for recipe in self.recipes),
            *(_digest(side.histories or side.rows) for side in sides),
            _digest(pd.DataFrame(self.cohort_split.train.keys)),
        ]
        return hmac.new(
            self.site.secret, "\n".join(["inputs", *parts]).encode(), "sha256"
        ).hexdigest()


def inputs_to_generate(request: Path, site: Path, options: Options) -> RunInputs:
    checked = gather(request, site, options)
    assert checked.site
    secret = checked.site.secret
    with open_ledger(checked.site.ledger_path, secret) as ledger:
        sides = known_sides(ledger, checked.table.source, lambda keys: is_holdout(keys, secret))
    cohort_split = split(checked.table, secret, sides)
    return RunInputs(
        checked.request, checked.policy, checked.site, cohort_split, checked.recipes, options
    )


def inputs_to_audit(
    request: Path, synthetic: Path, holdout: Path | None, site: Path, options: Options
) -> RunInputs:
    checked = gather(request, site, options)
    assert checked.site
    table = checked.table
    if table.opted_out:
        raise InputError(
            f"The file was made from data that include {table.opted_out} patients who opted out.",
            "Have it made again from data without them.",
        )
    read_held = read_linked_holdout if table.linked else read_holdout
    read_made = read_linked_synthetic if table.linked else read_synthetic
    cohort_split = supplied(table, read_held(checked.request, holdout, table) if holdout else None)
    rows, notes = read_made(checked.request, synthetic, table)
    recipe = Recipe(
        name="external", model="external", title="Outside file", received=_digest(rows), notes=notes
    )
    return RunInputs(
        checked.request, checked.policy, checked.site, cohort_split, [recipe], options, rows
    )


def _digest(rows: pd.DataFrame | Cohort) -> str:
    if isinstance(rows, Cohort):
        return rows.digest()
    return hashlib.sha256(pd.util.hash_pandas_object(rows, index=False).to_numpy()).hexdigest()

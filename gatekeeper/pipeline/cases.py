"""A case: one request, read and split, with either models to train or an outside file to audit."""

import hashlib
import hmac
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gatekeeper import __version__
from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.core.request import Request
from gatekeeper.data.outside import read_holdout, read_synthetic
from gatekeeper.pipeline.options import Options
from gatekeeper.pipeline.preflight import gather
from gatekeeper.pipeline.sides import Sides, split, supplied
from gatekeeper.pipeline.tasks import Recipe
from gatekeeper.signing.site import Site


@dataclass(frozen=True)
class Case:
    request: Request
    policy: Policy
    site: Site
    sides: Sides
    recipes: list[Recipe]
    options: Options
    received: pd.DataFrame | None = None

    def digest(self) -> str:
        """Of everything that can change the outcome. Keyed, so that it confirms no guess."""
        parts = [
            __version__,
            self.request.model_dump_json(exclude={"data": {"path"}, "policy": True}),
            self.policy.model_dump_json(),
            self.options.model_dump_json(include={"ranking", "seed"}),
            *(recipe.model_dump_json() for recipe in self.recipes),
            *(_digest(side.rows) for side in (self.sides.train, self.sides.holdout)),
            _digest(pd.DataFrame(self.sides.train.keys)),
        ]
        return hmac.new(
            self.site.secret, "\n".join(["inputs", *parts]).encode(), "sha256"
        ).hexdigest()


def generation_case(request: Path, site: Path, options: Options) -> Case:
    inputs = gather(request, site, options)
    assert inputs.site
    sides = split(inputs.table, inputs.site.secret)
    return Case(inputs.request, inputs.policy, inputs.site, sides, inputs.recipes, options)


def audit_case(
    request: Path, synthetic: Path, holdout: Path | None, site: Path, options: Options
) -> Case:
    inputs = gather(request, site, options)
    assert inputs.site
    table = inputs.table
    if table.opted_out:
        raise InputError(
            f"The file was made from data that include {table.opted_out} patients who opted out.",
            "Have it made again from data without them.",
        )
    sides = supplied(table, read_holdout(inputs.request, holdout, table) if holdout else None)
    rows, notes = read_synthetic(inputs.request, synthetic, table)
    recipe = Recipe(
        name="external", model="external", title="Outside file", received=_digest(rows), notes=notes
    )
    return Case(inputs.request, inputs.policy, inputs.site, sides, [recipe], options, rows)


def _digest(rows: pd.DataFrame) -> str:
    return hashlib.sha256(pd.util.hash_pandas_object(rows, index=False).to_numpy()).hexdigest()

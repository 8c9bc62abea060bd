"""One request, checked, read and split, with either models to train or an outside file to audit."""

import ctypes.util
import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from gatekeeper.analyses.declaring import analysis_problems
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.extract import Extract, read_extract, read_holdout, read_outside_file
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.request import Request
from gatekeeper.core.version import __version__
from gatekeeper.execution.cluster import require_tls_off_loopback
from gatekeeper.execution.options import Options
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.write import require_room
from gatekeeper.ledger.recognition import Recognition
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes, without_guarantee
from gatekeeper.release import publish
from gatekeeper.report import branding
from gatekeeper.site.folder import Site, open_site
from gatekeeper.site.readiness import key_problems, terms_problems
from gatekeeper.synthesis.recipe import Recipe


@dataclass(frozen=True)
class Checked:
    """A request that has no problems, with all that it names."""

    request: Request
    policy: Policy
    extract: Extract
    recipes: list[Recipe]
    site: Site | None


@dataclass(frozen=True, eq=False)
class Inputs:
    request: Request
    policy: Policy
    site: Site
    options: Options
    recipes: list[Recipe]
    extract: Extract  # all that the request names
    known: Recognition  # its patients, in the ledger
    members: Extract
    non_members: Extract
    received: Cohort | None = None  # an audit's outside file
    # Of an extension: which of the ledger's patients it reads, and the rows that it learns from.
    read: np.ndarray | None = None
    released: Cohort | None = None
    released_lift: Finding | None = None  # what that file keeps, for all of its patients

    @property
    def smallest_cell(self) -> int:
        return self.policy.privacy.smallest_cell.limit

    @property
    def borrowed(self) -> int:
        return self.released.patient_count if self.released else 0

    @property
    def split_by(self) -> Literal["patient_id", "row", "supplied"]:
        return "supplied" if self.received else "patient_id" if self.request.patient_id else "row"

    @cached_property
    def identifiers(self) -> frozenset[str]:
        return self.members.identifiers | self.non_members.identifiers

    @cached_property
    def digest(self) -> str:
        """Of everything that can change the outcome. Keyed, so that it confirms no guess."""
        no_path = {"data": {"path"}}
        parts = [
            "inputs",
            __version__,
            self.request.model_dump_json(
                exclude={**no_path, "policy": True, "tables": {"__all__": no_path}}
            ),
            self.policy.model_dump_json(),
            self.options.model_dump_json(include={"ranking", "seed", "full_budgets", "fresh"}),
            *(recipe.model_dump_json() for recipe in self.recipes),
            *(side.cohort.digest() for side in (self.members, self.non_members)),
            pd.util.hash_array(self.members.keys).tobytes().hex(),
        ]
        return hmac.new(self.site.secret, "\n".join(parts).encode(), "sha256").hexdigest()


def inputs_to_generate(request: Path, site: Path, options: Options) -> Inputs:
    return split(gather(request, site, options), options)


def split(checked: Checked, options: Options) -> Inputs:
    """Hold out a fifth of the patients. Whom the ledger knows stays on their side."""
    assert checked.site
    extract, known = checked.extract, publish.recognise(checked.site, checked.extract.source)
    held = known.held_out
    if held.all() or not held.any():
        raise InputError(
            "The cohort has too few patients to hold any out for testing.", "Use a larger cohort."
        )
    return Inputs(
        request=checked.request,
        policy=checked.policy,
        site=checked.site,
        options=options,
        recipes=checked.recipes,
        extract=extract,
        known=known,
        members=extract.of(~held),
        non_members=extract.of(held),
    )


def inputs_to_audit(
    request: Path, synthetic: Path, holdout: Path | None, site: Path, options: Options
) -> Inputs:
    """The members are the request's whole data, and the holdout is one that someone else kept."""
    checked = gather(request, site, options)
    assert checked.site
    extract = checked.extract
    if opted_out := extract.main.opted_out:
        raise InputError(
            f"The file was made from data that include {opted_out} patients who opted out.",
            "Have it made again from data without them.",
        )
    held = read_holdout(checked.request, holdout, extract) if holdout else extract
    received, notes = read_outside_file(checked.request, synthetic, extract)
    outside = {"name": "external", "model": "external", "title": "Outside file"}
    return Inputs(
        request=checked.request,
        policy=checked.policy,
        site=checked.site,
        options=options,
        recipes=[Recipe.model_validate(outside | {"received": received.digest(), "notes": notes})],
        extract=extract,
        known=publish.recognise(checked.site, extract.source),
        members=extract.of(np.full(len(extract.keys), True)),
        non_members=held.of(np.full(len(held.keys), bool(holdout))),
        received=received,
    )


def gather(request_file: Path, site_folder: Path | None, options: Options) -> Checked:
    """Read and check all that a run needs. Raises InputError with every problem at once."""
    problems: list[Problem] = []
    request = policy = extract = recipes = site = None
    with _noting(problems):
        request = load_request(request_file)
    with _noting(problems):
        if name := options.policy or (request and request.policy):
            policy = load_policy(name)
            recipes = first_recipes(policy, options, request.output.rows if request else None)
            if request and request.is_linked:
                recipes = without_guarantee(recipes, policy)
    with _noting(problems):
        extract = request and read_extract(request)
        if request and extract:
            cohort, records = extract.cohort, len(extract.cohort.record_patients)
            each = max(map(len, cohort.rows.values())) / records
            require_room(request.output, round(each * (request.output.rows or records)))
    if extract and policy:
        problems += analysis_problems(extract.cohort, policy.privacy.smallest_cell.limit)
    with _noting(problems):
        site = open_site(site_folder) if site_folder else None
    if site:
        look = branding.Branding(site.logo, site.templates)
        problems += branding.problems(look)
        if extract:
            extract = replace(extract, warnings=(*extract.warnings, *branding.warnings(look)))
        problems += key_problems(site, policy.signoff) if policy else []
        problems += terms_problems(site, request) if request else []
    with _noting(problems):
        _require_machine(options)
    InputError.raise_if_any(problems)
    assert request and policy and extract and recipes
    return Checked(request, policy, extract, recipes, site)


@contextmanager
def _noting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += error.problems


def _require_machine(options: Options) -> None:
    if not ctypes.util.find_library("pango-1.0"):
        raise InputError(
            "Pango, which the PDF report needs, is not installed.",
            "On Debian or Ubuntu, run: sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0",
        )
    if options.scheduler:
        require_tls_off_loopback(options.scheduler)
    elif options.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise InputError(
                "--device cuda was asked for, but PyTorch finds no GPU.",
                "Leave the option out, or install a CUDA build of PyTorch.",
            )

"""`check`."""

from pathlib import Path
from typing import Any

import click
from click import argument

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply


@click.command(cls=Command)
@argument("request", type=PATH)
@flags.training
@flags.judging
def check(request: Path, **given: Any) -> Reply:
    """Find every problem before any training."""
    from gatekeeper.execution.options import Options
    from gatekeeper.pipeline.preflight import check

    outlook = check(request, flags.named_site(), flags.as_model(Options, given))
    minutes = max(1, round(outlook.expected_seconds / 60))
    but = ", but earlier runs stand in its way (see below)" if outlook.obstacles else ""
    lines = [
        f"The request can run{but}: {outlook.patients:,} patients, {outlook.rows:,} rows and "
        f"{outlook.columns} columns to release, under the policy {outlook.policy}.",
    ]
    earlier = f"the approved file of the run {outlook.builds_on}"
    if outlook.status == "deferred":
        lines.append(
            f"It will be deferred: {outlook.newcomers:,} new patients are too few to extend "
            f"{earlier}. {outlook.patients_needed:,} more are needed."
        )
    elif outlook.basis == "reissue":
        lines.append(f"It will reissue {earlier}, if that is useful enough. Nothing is trained.")
    else:
        if outlook.basis == "extension":
            lines.append(f"It will extend {earlier} with rows for {outlook.newcomers:,} patients.")
        lines.append(f"Expect roughly {minutes:,} min for {outlook.candidates} candidates.")
    if outlook.cohort_large_enough and outlook.basis == "new":
        lines.append(
            f"The cohort is large enough to be judged: that takes about "
            f"{outlook.patients_needed:,} patients, if the data predict the target well. "
            "Whether a model leaks too much shows only in the run."
        )
    lines += [f"Warning: {warning}" for warning in outlook.warnings]
    return Reply(outlook.model_dump(mode="json"), "\n".join(lines))

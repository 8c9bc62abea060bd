"""`check`, `run` and `audit`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import argument, option

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply, failure

if TYPE_CHECKING:
    from gatekeeper.execution.options import Options
    from gatekeeper.pipeline.events import Listener
    from gatekeeper.pipeline.reuse.extension import Deferred
    from gatekeeper.pipeline.run import Run


@click.command(cls=Command)
@argument("request", type=PATH)
@flags.training
@flags.judging
def check(request: Path, **given: Any) -> Reply:
    """Find every problem before any training."""
    from gatekeeper.cli.advice import why_deferred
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
        why = why_deferred(outlook.builds_on, outlook.newcomers, outlook.patients_needed)
        lines.append(f"It will be deferred: {why}")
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


@click.command(cls=Command)
@argument("requests", nargs=-1, required=True, type=PATH)
@flags.working
@flags.training
@flags.judging
@option(
    "--dated", is_flag=True, help="For a timer: write to RUN/DATE/NAME, skip what is unchanged."
)
def run(requests: Sequence[Path], out: Path, log: Path | None, dated: bool, **given: Any) -> Reply:
    """Generate, attack, decide and report. Several requests go to RUN/NAME each."""
    from gatekeeper.execution.options import Options

    site, options = flags.site_folder(), flags.as_model(Options, given)
    if dated or len(requests) > 1:
        return _run_all(requests, out, log, dated, options)

    from gatekeeper.pipeline.run import run

    return _run_one(log, partial(run, requests[0], out, site, options))


def _run_all(
    requests: Sequence[Path], out: Path, log: Path | None, dated: bool, options: "Options"
) -> Reply:
    from gatekeeper.cli.progress import watching
    from gatekeeper.cli.summary import summarise
    from gatekeeper.pipeline.batch import run_all
    from gatekeeper.pipeline.events import Event

    site = flags.site_folder()
    documents, lines = [], []
    with watching(log) as listener:
        for request, end in run_all(requests, out, site, options, listener, dated):
            if not isinstance(end, Exception):
                reply = summarise(end, site)
                document = reply.document | {"exit_code": reply.exit_code}
                unchanged = " (unchanged, skipped)" if end.unchanged else ""
                line = f"{request}: {end.status.replace('_', ' ')}{unchanged}, in {end.folder}"
            else:
                document, line = failure(end).document, f"{request}: error. {end}"
            listener(Event("report", line, level="warning" if document["exit_code"] else "info"))
            documents.append({"request": str(request), **document})
            lines.append(line)
    # A fault needs attention before a bad input, and that before a refusal.
    exit_code = min((int(d["exit_code"]) for d in documents if d["exit_code"]), default=0)
    return Reply({"runs": documents, "exit_code": exit_code}, "\n".join(lines), exit_code)


@click.command(cls=Command)
@argument("request", type=PATH)
@option("--synthetic", type=PATH, required=True, metavar="FILE")
@option("--holdout", type=PATH, metavar="FILE", help="Real patients that the generator never saw.")
@flags.working
@flags.judging
def audit(
    request: Path, synthetic: Path, holdout: Path | None, out: Path, log: Path | None, **given: Any
) -> Reply:
    """Judge a synthetic file made elsewhere. REQUEST names the data it was made from."""
    from gatekeeper.execution.options import Options

    site, options = flags.site_folder(), flags.as_model(Options, given)

    from gatekeeper.pipeline.run import audit

    return _run_one(log, partial(audit, request, synthetic, holdout, out, site, options))


def _run_one(log: Path | None, job: Callable[["Listener"], "Run | Deferred"]) -> Reply:
    from gatekeeper.cli.progress import watching
    from gatekeeper.cli.summary import summarise

    with watching(log) as listener:
        return summarise(job(listener), flags.site_folder())

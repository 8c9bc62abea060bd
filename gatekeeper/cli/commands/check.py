"""`check`."""

import argparse
from pathlib import Path

from gatekeeper.cli import run_options
from gatekeeper.cli.reply import Commands, Reply, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "check", "find every problem before any training", _check)
    parser.add_argument("request", type=Path, metavar="REQUEST")
    run_options.add_training(parser)
    run_options.add_judging(parser)


def _check(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.pipeline.preflight import check

    outlook = check(arguments.request, arguments.site, run_options.options_from(arguments))
    minutes = max(1, round(outlook.expected_seconds / 60))
    lines = [
        f"The request can run: {outlook.patients:,} patients, {outlook.rows:,} rows and "
        f"{outlook.columns} columns to release, under the policy {outlook.policy}.",
        f"Expect roughly {minutes:,} min for {outlook.candidates} candidates.",
    ]
    if outlook.cohort_large_enough:
        lines.append(
            f"The cohort is large enough: the policy needs about {outlook.patients_needed:,}."
        )
    lines += [f"Warning: {warning}" for warning in outlook.warnings]
    return Reply({"status": "ok", **outlook.model_dump(mode="json")}, "\n".join(lines))

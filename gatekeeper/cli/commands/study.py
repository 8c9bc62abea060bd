"""`study`."""

from pathlib import Path

import click
from click import argument, option

from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply

_AGREES = 0.7


@click.command(cls=Command)
@argument("runs", nargs=-1, required=True, type=PATH)
@option("--out", type=PATH, required=True, metavar="DIR")
def study(runs: tuple[Path, ...], out: Path) -> Reply:
    """Test the PC1 shortcut on your own runs, made with --ranking full."""
    from gatekeeper.pipeline.policies import load_policy, shipped_policies
    from gatekeeper.study.write import write_study

    study = write_study(runs, out, [*map(load_policy, shipped_policies())])
    tables = study["tables"]
    lines = [f"{study['runs']} runs on {', '.join(study['datasets'])}; {study['metrics']} metrics."]
    if variance := tables.get("pca_variance"):
        lines.append(f"PC1 and PC2 explain {variance[1]['cumulative']:.0%} of the variance.")
    if agreement := tables.get("pc1_agreement"):
        useful, private = (
            sum(row[goal] >= _AGREES for row in agreement)
            for goal in ("fidelity_utility", "privacy")
        )
        lines.append(
            f"PC1 agrees with the full order (ρ ≥ {_AGREES}) on {useful} of {len(agreement)} "
            f"tables for fidelity and utility, and on {private} for privacy."
        )
    lines += [
        f"Under {row['policy']}, the shortcut is trusted in {row['trusted']} of {row['runs']} runs "
        f"with a pass, and then picks what the full ranking picks in {row['same_pick']}."
        for row in tables.get("shortcut", [])
    ]
    lines += [f"Left out: {reason}" for reason in study["left_out"]]
    return Reply(study, "\n".join([*lines, f"The tables and figures are in {out}."]))

"""`purge`."""

from pathlib import Path

import click
from click import argument

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply


@click.command(cls=Command)
@argument("run", type=PATH)
@flags.site
def purge(run: Path, site: Path | None) -> Reply:
    """Delete the patient-level files that a run left."""
    from gatekeeper.pipeline.purge import purge

    files = purge(run, flags.site_folder())
    return Reply(
        {"status": "purged", "files": files},
        f"Deleted {files} files from {run / 'work'}, and noted that in the ledger.",
    )

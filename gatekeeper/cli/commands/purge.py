"""`purge`."""

import argparse
from pathlib import Path

from gatekeeper.cli.reply import Commands, Reply, add_command, add_site, site_folder


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "purge", "delete the patient-level files that a run left", _purge
    )
    parser.add_argument("run", type=Path, metavar="RUN")
    add_site(parser)


def _purge(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.pipeline.purge import purge

    files = purge(arguments.run, site_folder(arguments))
    return Reply(
        {"status": "purged", "files": files},
        f"Deleted {files} files from {arguments.run / 'work'}, and noted that in the ledger.",
    )

"""The entry point: the group of all commands."""

from collections.abc import Sequence

import click

from gatekeeper.cli.commands.demo import demo
from gatekeeper.cli.commands.desk import desk
from gatekeeper.cli.commands.init import init, inspect
from gatekeeper.cli.commands.ledger import ledger
from gatekeeper.cli.commands.policy import policy
from gatekeeper.cli.commands.run import audit, check, run
from gatekeeper.cli.commands.signoff import approve, reject
from gatekeeper.cli.commands.site import purge, setup, status
from gatekeeper.cli.commands.study import study
from gatekeeper.cli.commands.verify import verify
from gatekeeper.cli.reply import Group
from gatekeeper.core.version import __version__

# In the order in which a new user meets them.
_COMMANDS = [
    demo,
    setup,
    inspect,
    init,
    check,
    run,
    audit,
    desk,
    approve,
    reject,
    verify,
    policy,
    status,
    ledger,
    purge,
    study,
]
_EXIT_CODES = """\b
Exit codes:
  0  done: released, waiting for sign-off, or deferred
  1  internal fault
  2  bad usage or input
  3  refused: no candidate passed
  4  verification failed"""


@click.group("gatekeeper", cls=Group, commands=_COMMANDS, epilog=_EXIT_CODES, no_args_is_help=False)
@click.version_option(__version__, message="gatekeeper %(version)s")
def cli() -> None:
    """Is there a synthetic version of this patient table that is safe and useful enough to leave
    the hospital? Start with `gatekeeper demo`."""


def main(argv: Sequence[str] | None = None) -> int:
    try:
        cli.main(argv, "gatekeeper")
    except SystemExit as end:
        return int(end.code or 0)

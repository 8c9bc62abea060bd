"""The entry point: the group of all commands."""

from collections.abc import Sequence
from pkgutil import resolve_name

import click

from gatekeeper import __version__
from gatekeeper.cli.reply import Group

# In the order in which a new user meets them, each as `module` or `module:command`.
_COMMANDS = (
    "demo setup inspect init check run run:audit signoff:approve signoff:reject verify policy "
    "ledger purge study"
)
_EXIT_CODES = """\b
Exit codes:
  0  done: released, or passed and waiting for sign-off
  1  internal fault
  2  bad usage or input
  3  refused: no candidate passed
  4  verification failed"""


class _InGivenOrder(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group("gatekeeper", cls=_InGivenOrder, epilog=_EXIT_CODES, no_args_is_help=False)
@click.version_option(__version__, message="gatekeeper %(version)s")
def cli() -> None:
    """Is there a synthetic version of this patient table that is safe and useful enough to leave
    the hospital? Start with `gatekeeper demo`."""


for _entry in _COMMANDS.split():
    _module, _, _name = _entry.partition(":")
    cli.add_command(resolve_name(f"gatekeeper.cli.commands.{_module}:{_name or _module}"))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        cli.main(argv, "gatekeeper")
    except SystemExit as end:
        return int(end.code or 0)

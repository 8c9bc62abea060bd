"""`verify`: a recipient's offline check of a release."""

import argparse
from pathlib import Path

from gatekeeper.cli.reply import Commands, Reply, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "verify", "check a release folder, offline", _verify)
    parser.add_argument("folder", type=Path, metavar="DIR", help="release/, or a run's audit/")
    parser.add_argument(
        "--trust",
        type=Path,
        required=True,
        metavar="PEM",
        help="the hospital's trust/ca.pem, received apart from the release",
    )
    parser.add_argument(
        "--crl",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a revocation list of the hospital's CA; may be repeated",
    )


def _verify(arguments: argparse.Namespace) -> Reply:
    from datetime import UTC

    from gatekeeper.release.verify import verify

    found = verify(arguments.folder, arguments.trust, arguments.crl)
    if found.release and found.file:
        verdict = "Genuine, but EXPIRED" if found.expired else "Verified"
        lines = [
            f"{verdict}: {found.hospital} released {found.file.name}, and it is unchanged.",
            f"  SHA-256    {found.file.sha256}",
            f"  Recipient  {found.recipient}",
            f"  Purpose    {found.purpose}",
            f"  Valid to   {found.expires}",
        ]
    else:
        lines = [
            f"This dossier of {found.hospital} is genuine. It is not a release.",
            f"  Outcome    {found.status.replace('_', ' ')}",
        ]
    lines += [f"  Run        {found.run_id}", f"  Policy     {found.policy}, decision replayed"]
    for signature in found.signatures:
        act = "Rejected" if signature.rejects else "Approved"
        clock = "time stamp" if signature.time_stamped else "local clock"
        lines.append(
            f"  {'Sealed' if signature.role == 'seal' else act:<10} by {signature.name} "
            f"({signature.role}), {signature.time.astimezone(UTC):%Y-%m-%d %H:%M} UTC ({clock})"
        )
    lines += (f"  Unsigned   {role}" for role in found.missing_roles)
    lines += (f"Note: {warning}" for warning in found.warnings)
    return Reply({"verified": True, **found.model_dump(mode="json")}, "\n".join(lines))

"""`verify`: a recipient's offline check of a release."""

from pathlib import Path

import click
from click import argument, option

from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply


@click.command(cls=Command)
@argument("folder", type=PATH, metavar="DIR|NOTICE")
@option(
    "--trust",
    type=PATH,
    required=True,
    metavar="PEM",
    help="The hospital's trust/ca.pem, received apart from the release.",
)
@option("--crl", type=PATH, multiple=True, metavar="FILE", help="A revocation list. Repeatable.")
def verify(folder: Path, trust: Path, crl: tuple[Path, ...]) -> Reply:
    """Check a release folder, a run's audit/ or a notice of withdrawal, offline."""
    from datetime import UTC

    from gatekeeper.release.verify import verify

    found = verify(folder, trust, crl)
    if found.notice:
        lines = [
            f"WITHDRAWN: {found.hospital} took this release back on {found.expires}. "
            "The notice is genuine. Stop using the files, and delete every copy.",
            f"  SHA-256    {found.notice.file_sha256}",
            f"  Recipient  {found.recipient}",
        ]
    elif found.release and found.file:
        verdict = "Genuine, but EXPIRED" if found.expired else "Verified"
        lines = [
            f"{verdict}: {found.hospital} released {found.file.name}, and it is unchanged.",
            f"  SHA-256    {found.file.sha256}",
            *(f"  Also       {file.name}, unchanged" for file in found.files[1:]),
            *(["  Codebook   datapackage.json, unchanged"] if found.codebook_sha256 else []),
            f"  Recipient  {found.recipient}",
            f"  Purpose    {found.purpose}",
            f"  Valid to   {found.expires}",
        ]
    else:
        lines = [
            f"This dossier of {found.hospital} is genuine. It is not a release.",
            f"  Outcome    {found.status.replace('_', ' ')}",
        ]
    lines.append(f"  Run        {found.run_id}")
    if not found.notice:
        lines.append(f"  Policy     {found.policy}, decision replayed")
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

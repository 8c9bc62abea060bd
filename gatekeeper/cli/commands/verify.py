"""`verify`: a recipient's offline check of a release."""

from datetime import UTC
from pathlib import Path

import click
from click import argument, option

from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply, labelled, one_line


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
    from gatekeeper.release.verify import verify

    found = verify(folder, trust, crl)
    facts: list[tuple[str, object]]
    if found.notice:
        verdict = (
            f"WITHDRAWN: {found.hospital} took this release back on {found.expires}. "
            "The notice is genuine. Stop using the files, and delete every copy."
        )
        facts = [("SHA-256", found.notice.file_sha256), ("Recipient", found.recipient)]
    elif found.release and found.file:
        verdict = "Genuine, but EXPIRED" if found.expired else "Verified"
        verdict += f": {found.hospital} released {found.file.name}, and it is unchanged."
        facts = [
            ("SHA-256", found.file.sha256),
            *(("Also", f"{file.name}, unchanged") for file in found.files[1:]),
            *([("Codebook", "datapackage.json, unchanged")] if found.codebook_sha256 else []),
            ("Recipient", found.recipient),
            ("Purpose", found.purpose),
            ("Valid to", found.expires),
        ]
    else:
        verdict = f"This dossier of {found.hospital} is genuine. It is not a release."
        facts = [("Outcome", found.status.replace("_", " "))]
    facts.append(("Run", found.run_id))
    if not found.notice:
        facts.append(("Policy", f"{found.policy}, decision replayed"))
    for signature in found.signatures:
        act = "Sealed" if signature.role == "seal" else "Approved"
        time = f"{signature.time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        clock = "time stamp" if signature.time_stamped else "local clock"
        by = f"by {signature.name} ({signature.role}), {time} ({clock})"
        facts += [("Rejected", by), ("", signature.reason)] if signature.rejects else [(act, by)]
    if found.status != "rejected":
        facts += (("Unsigned", role) for role in found.missing_roles)
    notes = (f"Note: {one_line(warning)}" for warning in found.warnings)
    text = "\n".join([one_line(verdict), *labelled(facts), *notes])
    return Reply({"verified": True, **found.model_dump(mode="json")}, text)

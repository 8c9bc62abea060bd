"""`setup`: creates the site folder."""

import argparse
import getpass
from pathlib import Path

from gatekeeper.cli.reply import Commands, Reply, add_command, add_site, may_prompt, site_folder

_OWN_KEYS = ("ca", "seal_key", "seal_cert", "seal_passphrase_file", "dpo", "controller", "crl")


def register(commands: Commands) -> None:
    parser = add_command(commands, "setup", "create a site: keys, trust roots and ledger", _setup)
    add_site(parser)
    parser.add_argument("--trial", action="store_true", help="make a throwaway CA and keys")
    parser.add_argument("--hospital", metavar="NAME", help="the name on every report")
    parser.add_argument("--logo", type=Path, metavar="FILE", help="a PNG, JPEG or SVG logo")
    parser.add_argument("--templates", type=Path, metavar="DIR", help="report template overrides")
    keys = parser.add_argument_group("the hospital's own certificates, without --trial")
    keys.add_argument(
        "--seal-key",
        metavar="FILE|URI",
        help="the seal's PEM or PKCS#12 key, or a pkcs11: URI; its passphrase or PIN comes from "
        "GATEKEEPER_SEAL_PASSPHRASE, a file or a prompt",
    )
    keys.add_argument("--seal-cert", type=Path, metavar="PEM", help="unless the key file holds it")
    keys.add_argument(
        "--seal-passphrase-file", type=Path, metavar="FILE", help="read by unattended runs"
    )
    for option, meaning in (
        ("--ca", "the root certificate of the hospital's CA"),
        ("--dpo", "the certificate of a data protection officer"),
        ("--controller", "the certificate of someone who signs for the controller"),
        ("--crl", "a revocation list"),
    ):
        keys.add_argument(
            option, type=Path, action="append", metavar="FILE", help=f"{meaning}; may be repeated"
        )
    keys.add_argument("--timestamp-url", metavar="URL", help="an in-house RFC 3161 server")


def _setup(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.core.errors import InputError
    from gatekeeper.report import branding
    from gatekeeper.site.trial import create_trial_site

    folder = site_folder(arguments)
    InputError.raise_if_any(
        branding.problems(branding.Branding(arguments.logo, arguments.templates))
    )
    extras = {
        "logo": arguments.logo and str(arguments.logo.absolute()),
        "templates": arguments.templates and str(arguments.templates.absolute()),
        "timestamp_url": arguments.timestamp_url,
    }
    if arguments.trial:
        if given := [name for name in (*_OWN_KEYS, "timestamp_url") if getattr(arguments, name)]:
            raise InputError(
                f"--trial makes its own keys, so it takes no {_options(given)}.",
                "Leave out one or the other.",
            )
        site = create_trial_site(folder, arguments.hospital or "Trial hospital", extras=extras)
    else:
        from gatekeeper.site.enrolment import Credentials, create_site

        if lacking := [n for n in ("hospital", "ca", "seal_key") if not getattr(arguments, n)]:
            raise InputError(
                f"A hospital's site needs {_options(lacking)}.",
                "docs/site.md explains them. To try gatekeeper first, pass --trial.",
            )
        credentials = Credentials(
            authorities=arguments.ca,
            seal_key=arguments.seal_key,
            seal_certificate=arguments.seal_cert,
            seal_passphrase_file=arguments.seal_passphrase_file,
            officers={"dpo": arguments.dpo or (), "controller": arguments.controller or ()},
            crls=arguments.crl or (),
        )
        ask = getpass.getpass if may_prompt(arguments) else None
        site = create_site(folder, arguments.hospital, credentials, extras=extras, ask=ask)

    roles = list(dict.fromkeys(holder.role for holder in site.settings.signers))
    document = {
        "site": str(site.folder),
        "hospital": site.hospital,
        "trial": site.trial,
        "trust": str(site.trust_path),
        "roles": roles,
    }
    lines = [
        f"Created the site of {site.hospital} in {site.folder}, for: {', '.join(roles)}.",
        "Pass it with --site, or set GATEKEEPER_SITE. Back it up: it holds the ledger.",
        f"Recipients verify with {site.trust_path}",
    ]
    if site.trial:
        lines.append("These are trial keys, and every report will say so.")
    return Reply(document, "\n".join(lines))


def _options(names: list[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)

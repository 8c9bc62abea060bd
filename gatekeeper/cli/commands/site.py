"""The commands by which IT looks after a site."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import argument, option

from gatekeeper.cli import flags
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply, asker, one_line, wants_json

if TYPE_CHECKING:
    from gatekeeper.ledger.queries import CohortAccount
    from gatekeeper.release.status import RunSummary, Status
    from gatekeeper.site.folder import Site

_LATEST = 10  # of a list that only grows, so many are printed
_OWN_KEYS = ("ca", "seal_key", "seal_cert", "seal_passphrase_file", "dpo", "controller", "crl")


def opened_site() -> "Site":
    from gatekeeper.site.folder import open_site

    return open_site(flags.site_folder())


@click.command(cls=Command)
@flags.site
@option("--trial", is_flag=True, help="Make a throwaway CA and keys.")
@option("--hospital", metavar="NAME", help="The name on every report.")
@option("--logo", type=PATH, metavar="FILE", help="A PNG, JPEG or SVG logo.")
@option("--templates", type=PATH, metavar="DIR", help="Report template overrides.")
@option("--seal-key", metavar="FILE|URI", help="The seal's PEM or PKCS#12 key, or a pkcs11: URI.")
@option("--seal-cert", type=PATH, metavar="PEM", help="Unless the key file holds it.")
@option("--seal-passphrase-file", type=PATH, metavar="FILE", help="Read by unattended runs.")
@option("--ca", type=PATH, multiple=True, metavar="FILE", help="The root certificate of your CA.")
@option("--dpo", type=PATH, multiple=True, metavar="FILE", help="An officer's certificate.")
@option("--controller", type=PATH, multiple=True, metavar="FILE", help="A controller's.")
@option("--crl", type=PATH, multiple=True, metavar="FILE", help="A revocation list.")
@option("--timestamp-url", metavar="URL", help="An in-house RFC 3161 server.")
def setup(trial: bool, logo: Path | None, templates: Path | None, **own: Any) -> Reply:
    """Create a site: keys, trust roots and ledger.

    Certificates and lists may be repeated. The seal's passphrase or PIN comes from
    GATEKEEPER_SEAL_PASSPHRASE, a file or a prompt.
    """
    from gatekeeper.core.errors import InputError
    from gatekeeper.report import branding
    from gatekeeper.site.trial import create_trial_site

    folder = flags.site_folder()
    InputError.raise_if_any(branding.problems(branding.Branding(logo, templates)))
    extras = {
        "logo": logo and str(logo.absolute()),
        "templates": templates and str(templates.absolute()),
        "timestamp_url": own["timestamp_url"],
    }
    if trial:
        if given := [name for name in (*_OWN_KEYS, "timestamp_url") if own[name]]:
            raise InputError(
                f"--trial makes its own keys, so it takes no {flags.spelt(given)}.",
                "Leave out one or the other.",
            )
        site = create_trial_site(folder, own["hospital"] or "Trial hospital", extras=extras)
    else:
        from gatekeeper.site.enrolment import Credentials, create_site

        if lacking := [n for n in ("hospital", "ca", "seal_key") if not own[n]]:
            raise InputError(
                f"A hospital's site needs {flags.spelt(lacking)}.",
                "docs/reference/site.md explains them. To try gatekeeper first, pass --trial.",
            )
        credentials = Credentials(
            authorities=own["ca"],
            seal_key=own["seal_key"],
            seal_certificate=own["seal_cert"],
            seal_passphrase_file=own["seal_passphrase_file"],
            officers={"dpo": own["dpo"], "controller": own["controller"]},
            crls=own["crl"],
        )
        site = create_site(folder, own["hospital"], credentials, extras=extras, ask=asker())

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


@click.command(cls=Command)
@flags.site
def status(site: Path | None) -> Reply:
    """What waits for whom, what was refused or expires, and each cohort's room."""
    from gatekeeper.release.status import status

    found = status(opened_site())
    document = {
        name: [vars(run) | {"time": run.time.isoformat()} for run in getattr(found, name)]
        for name in ("waiting", "refused", "expiring", "released", "withdrawn")
    } | {
        "deferred": [{"time": t.isoformat(), **what.model_dump()} for t, what in found.deferred],
        "cohorts": [vars(cohort) | {"headroom": cohort.headroom} for cohort in found.cohorts],
        "credentials": [{"name": name, "expires": day} for name, day in found.credentials],
        "unsent_mail": found.unsent_mail,
    }
    return Reply(document, "" if wants_json() else _at_a_glance(found))


def _at_a_glance(found: "Status") -> str:
    from gatekeeper.cli.advice import why_deferred

    def until(run: "RunSummary") -> str:
        if run.expires is None:
            return "expiry unknown"
        return f"{'expired on' if run.expired else 'valid to'} {run.expires}"

    def line(run: "RunSummary", remark: str) -> str:
        return f"{run.run_id}  {one_line(run.recipient)}: {remark}"

    open_matters = {
        "Waiting": [
            line(r, f"for the {' and the '.join(r.missing_roles) or 'officers'}, {until(r)}")
            + f", in {r.folder}"
            for r in found.waiting
        ],
        "Deferred": [
            f"{time:%Y-%m-%d}  {one_line(what.recipient)}: "
            + why_deferred(what.builds_on, what.newcomers, what.patients_needed)
            for time, what in found.deferred
        ],
        "Expiring": [
            *(line(run, until(run)) for run in found.expiring),
            *(f"{one_line(name)}: valid to {day}" for name, day in found.credentials),
        ],
    }
    history = {
        "Refused": [
            line(run, ", ".join(run.reasons).replace("_", " ") or "see its dossier")
            for run in found.refused
        ],
        "Released": [line(run, f"{run.basis}, {until(run)}") for run in found.released],
        "Withdrawn": [line(run, run.policy) for run in found.withdrawn],
        "Cohorts": list(map(_account, found.cohorts)),
    }
    lines = []
    for title, items in (open_matters | history).items():
        shown = items[-_LATEST:] if title in history else items
        more = f" (the last {_LATEST}; --json lists all)" if len(shown) < len(items) else ""
        lines += [f"{title}: {len(items):,}{more}", *(f"  {item}" for item in shown)]
    if found.unsent_mail:
        lines.append(f"Unsent mail: {found.unsent_mail}")
    return "\n".join(lines)


def _account(cohort: "CohortAccount") -> str:
    facts = [f"{cohort.patients:,} patients", f"files {cohort.files} of {cohort.cap or 'any'}"]
    if cohort.bound and cohort.limit:
        facts.append(f"membership bound {cohort.bound:.3f} of {cohort.limit:g}")
    if cohort.headroom is None:
        facts.append("room unknown")
    elif cohort.headroom > 0.5:
        facts.append(f"room for a new file up to {cohort.headroom:.3f}")
    else:
        facts.append("no room for a new file")
    return f"{cohort.runs[0]}  {cohort.policy}: {', '.join(facts)}"


@click.command(cls=Command)
@argument("run", type=PATH, required=False)
@option(
    "--expired",
    is_flag=True,
    help="Delete the files of expired and withdrawn releases, of RUN or the whole site. "
    "Their reports stay.",
)
@flags.site
def purge(run: Path | None, expired: bool, site: Path | None) -> Reply:
    """Delete the patient-level files that a run left, or releases that have ended."""
    from gatekeeper.pipeline.purge import purge, purge_ended

    if not (run or expired):
        raise click.UsageError("Name a run's folder, or pass --expired.")
    opened = opened_site()
    files = purge(run, opened) if run else 0
    lines = [f"Deleted {files} files from {run / 'work'}."] if run else []
    ended = purge_ended(opened, run) if expired else {}
    lines += (
        f"Deleted {count} files of {name}, and kept its reports." for name, count in ended.items()
    )
    lines.append("The ledger notes that." if lines else "No release has files left to delete.")
    document = {"status": "purged", "files": files + sum(ended.values()), "runs": list(ended)}
    return Reply(document, "\n".join(lines))

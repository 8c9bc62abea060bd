"""Sealed pages that end a release: an officer's rejection, and the notice of a withdrawal."""

from collections.abc import Mapping

from gatekeeper.core import withdrawal
from gatekeeper.core.errors import InputError
from gatekeeper.release.verify import REJECTED_DOSSIER, Signed
from gatekeeper.signing.examine import examine
from gatekeeper.signing.sign import seal
from gatekeeper.site.folder import Site
from gatekeeper.site.role_keys import open_key


def of_rejection(dossier: Signed, site: Site) -> bytes:
    """Return the page that takes a rejected dossier's place, with that dossier attached."""
    record, signature = dossier.record, dossier.rejection
    assert signature
    rejection = withdrawal.Rejection(
        **record.model_dump(include={"run_id", "hospital", "trial", "language"}),
        **record.terms.model_dump(include={"recipient", "purpose"}),
        policy=record.policy.name,
        decided=record.created.date(),
        name=signature.name,
        role=signature.role,
        rejected=signature.time,
        reason=signature.reason.removeprefix(f"Rejected as {signature.role}: "),
    )
    return _sealed("rejection.html", rejection, {REJECTED_DOSSIER: dossier.pdf}, site)


def of_withdrawal(notice: withdrawal.Notice, site: Site) -> bytes:
    attached = {withdrawal.ATTACHMENT: notice.model_dump_json().encode()}
    return _sealed("withdrawal.html", notice, attached, site)


def _sealed(
    template: str,
    notice: withdrawal.Notice | withdrawal.Rejection,
    attached: Mapping[str, bytes],
    site: Site,
) -> bytes:
    from gatekeeper.report.branding import Branding
    from gatekeeper.report.pdf import render_notice  # WeasyPrint loads only where it is needed

    with open_key(site, "seal") as signer:
        page = render_notice(template, notice, Branding(site.logo, site.templates), attached)
        pdf = seal(page, site, signer, ())
    InputError.raise_if_any(examine(pdf, site.trust()).problems)
    return pdf

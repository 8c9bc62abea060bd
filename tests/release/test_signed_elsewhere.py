"""`approve --signed`, with pyHanko at its own defaults standing in for an officer's software."""

import json
from io import BytesIO

import pytest
from pyhanko.pdf_utils.generic import StreamObject
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign.fields import FieldMDPAction, FieldMDPSpec, MDPPerm, SigFieldSpec
from pyhanko.sign.signers import PdfSignatureMetadata, PdfSigner

from gatekeeper.cli.main import main
from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.release import signoff
from gatekeeper.release.signoff import approve
from gatekeeper.release.verify import verify
from gatekeeper.signing.chain import to_asn1
from tests.release.test_long_term import resize, retitle
from tests.signing.hospital import (
    Hospital,
    certify,
    policy,
    published,
    rsa_key,
    time_stamp_server,
    time_stamper,
)


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path)


def approve_signed(run, site, role, files):
    return signoff.approve_signed(run, site, role, {file.name: file.read_bytes() for file in files})


def signed_copies(run, party, field="dpo", change=None, signer=None, how=None, **metadata):
    copies = []
    for name in ("pending", "audit"):
        writer = IncrementalPdfFileWriter(BytesIO((run / name / "report.pdf").read_bytes()))
        if change:
            change(writer)
        signing = PdfSigner(
            PdfSignatureMetadata(field, **metadata), signer or party.signer(), **how or {}
        )
        copies.append(run.parent / f"{name}-signed.pdf")
        copies[-1].write_bytes(signing.sign_pdf(writer).getvalue())
    return copies


@pytest.mark.parametrize("field", ["dpo", "Signature1"])
def test_the_command_takes_both_reports_in(hospital, field, capsys):
    hospital.dpo = hospital.ca.issue("Officer", key=rsa_key())
    site = hospital.site()
    run = published(site, policy=policy("dpo", "controller"))
    signer = hospital.dpo.signer()
    signer.prefer_pss = True
    signer.cert_registry.register(to_asn1(hospital.ca.certificate))
    unknown = time_stamper(certify(hospital.folder, "Public", ca=True))
    copies = signed_copies(
        run, None, field, signer=signer, how={"timestamper": unknown}, md_algorithm="sha512"
    )
    words = ["approve", run, "--signed", *copies, "--role", "dpo", "--site", site.folder, "--json"]
    assert main(list(map(str, words))) == 0
    assert json.loads(capsys.readouterr().out)["missing_roles"] == ["controller"]
    approve(run, site, "controller", key=hospital.controller.key_file())
    found = verify(run / "release", site.trust_path)
    assert [s.name for s in found.signatures] == ["Seal", "Officer", "Director"]


def test_the_sites_server_stamps_what_was_handed_in(hospital):
    with time_stamp_server(hospital.ca) as url:
        site = hospital.site(url, crls=[hospital.ca.revoke()])
        run = published(site, policy=policy("dpo"))
        assert approve_signed(run, site, "dpo", signed_copies(run, hospital.dpo)) == ()
    assert verify(run / "release", site.trust_path).signatures[1].revocation_checked_at_signing


def edited(copies, edit):
    copies[0].write_bytes(edit(copies[0].read_bytes()))
    return copies


def updated(pdf):
    writer, output = IncrementalPdfFileWriter(BytesIO(pdf)), BytesIO()
    resize(writer)
    writer.write(output)
    return output.getvalue()


def hide_text(writer):
    writer.add_object(StreamObject(stream_data=b"A note that was deleted again"))


ELSEWHERE = {"new_field_spec": SigFieldSpec("Over", box=(0, 0, 500, 800))}
REFUSED = {
    "does not name": lambda h, run: signed_copies(run, h.ca.issue("Porter")),
    "does not lead": lambda h, run: signed_copies(run, certify(h.folder, "Officer"), "Other"),
    "no signature as dpo": lambda h, run: signed_copies(run, h.controller, "controller"),
    "changed after Seal": lambda h, run: signed_copies(run, h.dpo, change=resize),
    "other than a signature": lambda h, run: signed_copies(run, h.dpo, change=retitle),
    "changed after Officer": lambda h, run: edited(signed_copies(run, h.dpo), updated),
    "Something other": lambda h, run: edited(signed_copies(run, h.dpo), lambda pdf: pdf + b"\n"),
    "hidden content": lambda h, run: signed_copies(run, h.dpo, change=hide_text),
    "outside the place": lambda h, run: signed_copies(run, h.dpo, "Over", how=ELSEWHERE),
    "more than one approval": lambda h, run: signed_copies(run, h.dpo, "dpo-rejection"),
    "not one of this run": lambda h, run: edited(signed_copies(run, h.dpo), lambda pdf: pdf[1:]),
}


def test_a_stranger_or_a_change_is_refused_and_nothing_is_taken_in(hospital):
    site = hospital.site()
    run = published(site, policy=policy("dpo", "controller"))
    before = [(run / name / "report.pdf").read_bytes() for name in ("audit", "pending")]
    for message, make in REFUSED.items():
        with pytest.raises(VerificationError, match=message):
            approve_signed(run, site, "dpo", make(hospital, run))
    with pytest.raises(InputError, match=r"audit/report\.pdf is missing"):
        approve_signed(run, site, "dpo", signed_copies(run, hospital.dpo)[:1])
    assert before == [(run / name / "report.pdf").read_bytes() for name in ("audit", "pending")]


def test_a_signature_may_not_lock_the_other_officer_out(hospital):
    site = hospital.site()
    run = published(site, policy=policy("dpo", "controller"))
    lock = SigFieldSpec(
        "Last",
        doc_mdp_update_value=MDPPerm.NO_CHANGES,
        field_mdp_spec=FieldMDPSpec(FieldMDPAction.ALL),
    )
    copies = signed_copies(run, hospital.dpo, "Last", how={"new_field_spec": lock})
    with pytest.raises(InputError, match="locks the document"):
        approve_signed(run, site, "dpo", copies)


def test_handing_in_again_completes_a_command_that_was_killed(hospital):
    site = hospital.site()
    run = published(site, policy=policy("dpo"))
    copies = signed_copies(run, hospital.dpo)
    (run / "pending/report.pdf").write_bytes(copies[0].read_bytes())
    assert approve_signed(run, site, "dpo", copies) == ()
    assert verify(run / "audit", site.trust_path).status == "released"

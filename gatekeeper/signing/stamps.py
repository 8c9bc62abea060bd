"""RFC 3161 time stamps: on a signature's value, or on the whole document up to that point."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from asn1crypto import cms
from cryptography.x509 import Certificate
from pyhanko.sign.validation.generic_cms import validate_tst_signed_data

from gatekeeper.signing import chain
from gatekeeper.signing.certificates import Trust

Digest = Callable[[str], bytes]  # of what was stamped, by the name of the algorithm


@dataclass(frozen=True)
class Stamp:
    time: datetime
    server: Certificate
    intact: bool  # it is signed by that server, and is about these very bytes
    trusted: bool  # and the trust file vouches for the server as it was at that time

    @property
    def proven_time(self) -> datetime | None:
        return self.time if self.trusted else None


def digest_of(message: bytes) -> Digest:
    return lambda algorithm: hashlib.new(algorithm, message).digest()


def certificates_in(token: cms.SignedData) -> list[Certificate]:
    return [chain.from_asn1(c.chosen) for c in token["certificates"] if c.name == "certificate"]


def read_stamp(
    token: cms.SignedData,
    digest: Digest,
    trust: Trust,
    intermediates: Sequence[Certificate] = (),
    renewed: datetime | None = None,
) -> Stamp:
    """`renewed` is the time of a later trusted stamp over this one.

    A server's certificate may expire without undoing its stamps. A server cannot vouch that it
    stamped before it was revoked: only a later stamp shows that.
    """
    time = token["encap_content_info"]["content"].parsed["gen_time"].native
    carried = [*certificates_in(token), *intermediates]
    status = asyncio.run(
        validate_tst_signed_data(token, chain.context(trust, time, carried), digest)
    )
    server = chain.from_asn1(status["signing_cert"])
    intact = bool(status["intact"] and status["valid"])
    trusted = (
        intact
        and status["trust_problem_indic"] is None
        and status["validation_path"] is not None
        and not chain.fault(server, carried, trust, renewed, in_force_at=time)
    )
    return Stamp(time, server, intact, trusted)

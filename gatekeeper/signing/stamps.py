"""RFC 3161 time stamps."""

import asyncio
import hashlib
from datetime import datetime

from asn1crypto import cms
from pyhanko.sign.validation.generic_cms import validate_tst_signed_data
from pyhanko.sign.validation.status import TimestampSignatureStatus

from gatekeeper.signing import chain
from gatekeeper.signing.certificates import Trust


def stamped_time(token: cms.ContentInfo, message: bytes, trust: Trust) -> datetime | None:
    """When a trusted server saw the message. None if this token does not prove that."""
    status = TimestampSignatureStatus(
        **asyncio.run(
            validate_tst_signed_data(
                token["content"],
                chain.context(trust),
                lambda algorithm: hashlib.new(algorithm, message).digest(),
            )
        )
    )
    if not (status.intact and status.valid and status.trusted):
        return None
    carried = [chain.from_asn1(found.chosen) for found in token["content"]["certificates"]]
    if chain.fault(chain.from_asn1(status.signing_cert), carried, trust):
        return None
    return status.timestamp

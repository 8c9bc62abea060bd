"""Which patients are held out."""

import hmac

import numpy as np

from gatekeeper.core.power import HOLDOUT_SHARE


def is_holdout(keys: np.ndarray, secret: bytes) -> np.ndarray:
    """Flag the held-out keys. A keyed hash keeps a patient on one side in every extract."""
    digests = b"".join(hmac.digest(secret, f"holdout:{key}".encode(), "sha256")[:4] for key in keys)
    return np.frombuffer(digests, dtype=">u4") < HOLDOUT_SHARE * 2**32

"""Which patients are held out."""

import hmac

import numpy as np
import pandas as pd

from gatekeeper.core.power import HOLDOUT_SHARE


def is_holdout(patient_keys: np.ndarray, secret: bytes) -> np.ndarray:
    """One flag a row. A keyed hash keeps a patient on one side, in this extract and the next."""
    codes, keys = pd.factorize(np.asarray(patient_keys, dtype=object))
    digests = b"".join(hmac.digest(secret, f"holdout:{key}".encode(), "sha256")[:4] for key in keys)
    return (np.frombuffer(digests, dtype=">u4") < HOLDOUT_SHARE * 2**32)[codes]

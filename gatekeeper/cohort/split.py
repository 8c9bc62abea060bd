"""Which patients are held out."""

import hmac
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gatekeeper.core.power import HOLDOUT_SHARE


def is_holdout(
    patient_keys: np.ndarray, secret: bytes, known: Mapping[str, bool] | None = None
) -> np.ndarray:
    """One flag a row. A keyed hash keeps a patient on one side, in this extract and the next.

    `known` has the sides that earlier runs gave, perhaps under another key. They prevail.
    """
    codes, keys = pd.factorize(np.asarray(patient_keys, dtype=object))
    digests = b"".join(hmac.digest(secret, f"holdout:{key}".encode(), "sha256")[:4] for key in keys)
    held = np.frombuffer(digests, dtype=">u4") < HOLDOUT_SHARE * 2**32
    if known:
        held = np.array([known.get(key, drawn) for key, drawn in zip(keys, held, strict=True)])
    return held[codes]

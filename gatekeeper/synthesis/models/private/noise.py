"""Every random draw that the guarantee rests on.

None takes a seed or keeps a state: OpenDP draws from OpenSSL's generator and the rest straight from
the operating system's. PyTorch's generator would not do, as it keeps only 32 bits of a seed.
"""

import os

import numpy as np
from opendp import domains, measurements, measures, metrics, mod
from scipy.special import ndtri


def add_to_counts(counts: np.ndarray, sigma: float) -> np.ndarray:
    """Add exact discrete Gaussian noise (Canonne, Kamath and Steinke 2020) to whole numbers."""
    mod.enable_features("contrib")
    mechanism = measurements.make_gaussian(
        domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="i64"), sigma
    )
    noisy = mechanism(counts.astype(np.int64).ravel().tolist()) if counts.size else []
    return np.array(noisy, dtype=np.float64).reshape(counts.shape)


def choose(scores: np.ndarray, scale: float) -> int:
    """The exponential mechanism: pick i with probability proportional to exp(score_i / scale)."""
    mod.enable_features("contrib")
    mechanism = measurements.make_noisy_max(
        domains.vector_domain(domains.atom_domain(T=float, nan=False)),
        metrics.linf_distance(T=float),
        measures.zero_concentrated_divergence(),
        scale,
    )
    return int(mechanism(scores.astype(np.float64).tolist()))


def uniform(size: int) -> np.ndarray:
    """Uniform draws strictly between 0 and 1."""
    bits = np.frombuffer(os.urandom(8 * size), dtype=np.uint64) >> np.uint64(12)
    return (bits + 0.5) / 2.0**52


def below(limits: int | np.ndarray, size: int) -> np.ndarray:
    """Whole numbers, each uniform from 0 up to but excluding its limit."""
    return np.minimum((uniform(size) * limits).astype(np.int64), limits - 1)


def normal(size: int, sigma: float) -> np.ndarray:
    """Gaussian noise for gradients, drawn in double precision and then rounded to single."""
    return (sigma * ndtri(uniform(size))).astype(np.float32)

"""AIM (McKenna, Mullins, Sheldon and Miklau 2022): noisy marginals, chosen one at a time."""

from gatekeeper.synthesis.models.private.aim.mechanism import fit_and_sample, generate

__all__ = ["fit_and_sample", "generate"]

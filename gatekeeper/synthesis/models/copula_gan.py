"""SDV's CopulaGAN: CTGAN on numbers that a fitted distribution has made Gaussian."""

from functools import partial

from sdv.single_table import CopulaGANSynthesizer

from gatekeeper.synthesis.models.encoding.table import synthesise
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.sdv_network import GAN_STEPS, SHORT_GAN, draw_with


def generate(job: Job) -> Sample:
    # Ranks are uniform already, which the default, a beta fit, takes long to find out.
    short = SHORT_GAN | {"default_distribution": "uniform"}
    model = partial(draw_with, CopulaGANSynthesizer, short=short, steps=GAN_STEPS, ranks=True)
    return synthesise(job, model)

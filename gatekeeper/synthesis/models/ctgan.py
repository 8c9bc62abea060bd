"""SDV's CTGAN (Xu et al. 2019): a GAN conditioned on one category at a time."""

from functools import partial

from sdv.single_table import CTGANSynthesizer

from gatekeeper.synthesis.models.encoding.table import synthesise
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.sdv_network import GAN_STEPS, SHORT_GAN, draw_with


def generate(job: Job) -> Sample:
    return synthesise(job, partial(draw_with, CTGANSynthesizer, short=SHORT_GAN, steps=GAN_STEPS))

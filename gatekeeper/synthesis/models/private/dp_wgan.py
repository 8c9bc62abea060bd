"""A Wasserstein GAN whose critic is trained by DP-SGD (Xie et al. 2018; Abadi et al. 2016).

The critic's weights are clipped to keep it Lipschitz, since a gradient penalty would touch real
rows a second time. The generator sees only the critic, so it costs no budget.
"""

import logging
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from opacus.accountants.analysis.rdp import compute_rdp
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping

from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.neural import Adam, seeded_torch
from gatekeeper.synthesis.models.private import networks, noise
from gatekeeper.synthesis.models.private.account import Account, sigma_for
from gatekeeper.synthesis.models.private.coded_table import CodedTable, synthesise

logging.getLogger("opacus").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Plan:
    steps: int  # of the critic
    batch: int  # patients expected in each


PLANS = {"quick": Plan(200, 256), "standard": Plan(600, 256), "full": Plan(3000, 512)}
CRITIC_STEPS = 2  # for each step of the generator
CRITIC_WIDTH = 24
GRADIENT_NORM = 0.1
WEIGHT_LIMIT = 0.5
CRITIC_RATE, CRITIC_DECAY, GENERATOR_RATE = 0.02, 0.5, 0.002


class _Optimizer(DPOptimizerFastGradientClipping):
    """Opacus's optimiser, with its noise from the operating system."""

    def add_noise(self) -> None:
        for weights in self.params:
            drawn = noise.normal(weights.numel(), self.noise_multiplier * self.max_grad_norm)
            weights.grad = weights.summed_grad + torch.from_numpy(drawn).to(weights).view_as(
                weights
            )


def generate(job: Job) -> Sample:
    return synthesise(job, fit_and_sample)


def fit_and_sample(cohort: CodedTable, account: Account, job: Job, rows: int) -> np.ndarray:
    plan = PLANS[job.effort]
    batch = min(plan.batch, cohort.noisy_patients)
    rate = batch / cohort.noisy_patients
    multiplier = buy_steps(account, rate, plan.steps)

    # The seed reaches the first weights and the generated rows, and no draw that hides a patient.
    with seeded_torch(job, np.random.default_rng(job.seed)) as device:
        layout = networks.Layout(cohort.codings, cohort.target).to(device)
        training = networks.Training(layout, GENERATOR_RATE)
        critic = GradSampleModuleFastGradientClipping(
            networks.critic(layout, CRITIC_WIDTH).to(device),
            loss_reduction="sum",
            max_grad_norm=GRADIENT_NORM,
        )
        critic_optimizer = _Optimizer(
            Adam(critic.parameters(), CRITIC_RATE, (0.0, 0.99), CRITIC_DECAY, decoupled=True),
            noise_multiplier=multiplier,
            max_grad_norm=GRADIENT_NORM,
            expected_batch_size=batch,
            loss_reduction="sum",
        )
        held = cohort.rows_held

        for step in range(1, plan.steps + 1):
            real = torch.as_tensor(cohort.levels[poisson_rows(cohort.starts, held, rate)])
            with torch.no_grad():
                # As many as are expected, not as were drawn: the size of the real batch is private.
                fake = training.generator.draw(batch)
                features = layout.features(layout.one_hot(torch.cat([fake, real.to(device)])))
            _train_critic(critic, critic_optimizer, features, batch)
            if step % CRITIC_STEPS == 0:
                critic.disable_hooks()
                training.step(-critic(layout.features(training.generator(batch))).mean())
                critic.enable_hooks()
        return training.sample(rows)


def buy_steps(account: Account, rate: float, steps: int) -> float:
    """Spend what is left on so many Poisson-sampled steps, and return their noise multiplier."""

    def cost(multiplier: float) -> float:
        divergence = compute_rdp(
            q=rate, noise_multiplier=multiplier, steps=steps, orders=[account.order]
        )
        return float(divergence[0]) / account.order

    low, high = 0.0, sigma_for(account.left / steps) * 1.001  # enough even without sampling
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (low, middle) if cost(middle) <= account.left else (middle, high)
    account.pay(cost(high))
    return high


def poisson_rows(starts: np.ndarray, held: np.ndarray, rate: float) -> np.ndarray:
    """Take each patient independently, with one of their rows: one clipped gradient a patient."""
    taken = np.flatnonzero(noise.uniform(len(starts)) < rate)
    return starts[taken] + noise.below(held[taken], len(taken))


def _train_critic(
    critic: GradSampleModuleFastGradientClipping,
    optimizer: _Optimizer,
    features: torch.Tensor,
    fakes: int,
) -> None:
    """Generated rows come first. They are clipped like real ones, or the two would not balance."""
    scores = critic(features).squeeze(1)
    losses = torch.cat([scores[:fakes], -scores[fakes:]])
    with warnings.catch_warnings():
        # Opacus's hooks need only the gradients of the layers' outputs.
        warnings.filterwarnings("ignore", "Full backward hook is firing")
        DPTensorFastGradientClipping(critic, optimizer, losses, "sum").backward()
    optimizer.step()
    optimizer.zero_grad()
    with torch.no_grad():
        for weights in critic.parameters():
            weights.clamp_(-WEIGHT_LIMIT, WEIGHT_LIMIT)

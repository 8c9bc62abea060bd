"""PATE-GAN (Jordon, Yoon and van der Schaar 2019).

Teachers, each with patients of its own, learn to tell real rows from generated ones. A student
learns from their noisy votes on generated rows, and the generator learns to fool the student.
Neither ever sees a real row.

The votes of ten teachers drown in the noise, so there are up to thousands, and each is cheap: a
linear discriminant between its real rows and as many generated ones, refitted every round. The
noise is Gaussian (Papernot et al. 2018) and every vote is charged the data-independent price.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.neural import Adam, seeded_torch
from gatekeeper.synthesis.models.private import networks, noise
from gatekeeper.synthesis.models.private.account import Account
from gatekeeper.synthesis.models.private.coded_table import CodedTable, synthesise


@dataclass(frozen=True)
class Plan:
    rounds: int
    queries: int  # generated rows that are put to the vote in each round
    most_teachers: int


PLANS = {
    "quick": Plan(100, 96, 2000),
    "standard": Plan(250, 96, 4000),
    "full": Plan(1000, 128, 8000),
}
POOL = 512  # generated rows from which the teachers draw theirs
STUDENT_WIDTH = 32
STUDENT_STEPS = 2
REPLAYED_ROUNDS = 4  # votes that have been paid for are free to learn from again
STUDENT_RATE, STUDENT_DECAY, GENERATOR_RATE = 0.02, 1.0, 0.001
BATCH = 256


class Teachers:
    """Each patient is given to one teacher for good, by a draw that involves no other patient."""

    def __init__(self, cohort: CodedTable, layout: networks.Layout, count: int) -> None:
        device = layout.shares.device
        teacher_of_patient = noise.below(count, len(cohort.starts))
        teacher_of_row = np.repeat(teacher_of_patient, cohort.rows_held)
        self._real = torch.zeros(count, layout.feature_count, device=device)
        for start in range(0, len(teacher_of_row), networks.CHUNK):
            chunk = slice(start, start + networks.CHUNK)
            rows = layout.one_hot(torch.as_tensor(cohort.levels[chunk], device=device))
            teachers = torch.as_tensor(teacher_of_row[chunk], device=device)
            self._real.index_add_(0, teachers, layout.features(rows))
        sizes = np.bincount(teacher_of_row, minlength=count)
        self._offsets = torch.as_tensor(np.cumsum(sizes) - sizes, device=device)
        self._rows = len(teacher_of_row)

    def votes(self, queries: torch.Tensor, generated: torch.Tensor) -> np.ndarray:
        """How many more teachers call each query real than fake. A teacher with no rows abstains.

        A teacher's weights are the sum of its real rows' features less its generated rows'.
        """
        drawn = torch.as_tensor(noise.below(len(generated), self._rows), device=queries.device)
        fake = nn.functional.embedding_bag(drawn, generated @ queries.T, self._offsets, mode="sum")
        return (self._real @ queries.T - fake).sign().sum(dim=0).cpu().numpy()


def generate(job: Job) -> Sample:
    return synthesise(job, fit_and_sample)


def fit_and_sample(cohort: CodedTable, account: Account, job: Job, rows: int) -> np.ndarray:
    plan = PLANS[job.effort]
    round_rho = account.left / plan.rounds
    sensitivity = 2 * plan.queries**0.5  # one patient can turn one teacher round on every query

    # The seed reaches the first weights and the generated rows, and no draw that hides a patient.
    with seeded_torch(job, np.random.default_rng(job.seed)) as device:
        layout = networks.Layout(cohort.codings, cohort.target).to(device)
        training = networks.Training(layout, GENERATOR_RATE)
        student = networks.critic(layout, STUDENT_WIDTH).to(device)
        optimizer = Adam(
            student.parameters(), STUDENT_RATE, (0.0, 0.99), STUDENT_DECAY, decoupled=True
        )
        count = np.clip(cohort.noisy_patients, 10, plan.most_teachers)
        teachers = Teachers(cohort, layout, int(count))
        lessons: list[tuple[torch.Tensor, torch.Tensor]] = []

        for _ in range(plan.rounds):
            with torch.no_grad():
                fake = layout.features(layout.one_hot(training.generator.draw(plan.queries + POOL)))
            queries, pool = fake[: plan.queries], fake[plan.queries :]
            votes = account.count(teachers.votes(queries, pool), round_rho, sensitivity)
            labels = torch.as_tensor((np.sign(votes) + 1) / 2).to(queries)
            lessons = [*lessons, (queries, labels)][-REPLAYED_ROUNDS:]
            _train_student(student, optimizer, lessons)
            scores = student(layout.features(training.generator(BATCH)))
            training.step(nn.functional.softplus(-scores).mean())
        return training.sample(rows)


def _train_student(
    student: nn.Module, optimizer: Adam, lessons: list[tuple[torch.Tensor, torch.Tensor]]
) -> None:
    queries, labels = (torch.cat(part) for part in zip(*lessons, strict=True))
    for _ in range(STUDENT_STEPS):
        optimizer.zero_grad()
        scores = student(queries).squeeze(1)
        nn.functional.binary_cross_entropy_with_logits(scores, labels).backward()
        optimizer.step()

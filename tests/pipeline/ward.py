"""A simulated cohort, a trial site and made-up generators, run inside the test's own process.

The gate, ranking, seal and ledger are the real ones. The workers' processes, the report's layout
and the slower metrics are left out, since each costs seconds and has tests of its own.
"""

import yaml
from weasyprint import HTML, Attachment

import gatekeeper
from benchmarks.in_process import attempt, workers
from gatekeeper.demo.falls import SCHEMA, simulate, write_demo
from gatekeeper.execution import pool
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.report import pdf
from gatekeeper.site.trial import create_trial_site
from gatekeeper.synthesis.models.catalogue import CATALOGUE, Generator
from gatekeeper.synthesis.models.job import Sample
from tests.commands import SECRET, edited

PATIENTS = 3000


def fresh(job):
    """A perfect generator: other patients of the same population."""
    return simulate(job.rows, 100 + job.seed)[SCHEMA.names]


def copier(job):
    return job.train.iloc[[row % len(job.train) for row in range(job.rows)]]


def crasher(job):
    raise ValueError(f"cannot fit {job.train.iloc[0].to_dict()}")


def plain_pdf(record, branding=None):
    embedded = Attachment(
        string=record.model_dump_json().encode(), name="record.json", relationship="Source"
    )
    return HTML(string="<title>Report</title>").write_pdf(
        pdf_variant="pdf/a-3b", attachments=[embedded]
    )


class Ward:
    def __init__(self, folder, monkeypatch):
        self.folder, self.out, self.site = folder, folder / "run", folder / "site"
        self.request = write_demo(folder / "input", PATIENTS, 0)
        self.data = folder / "input" / "simulated_falls.csv"
        self.tasks = []
        # What only informs the report costs seconds, so a test asks for it.
        self.skipped = {"baseline", "measure", "describe", "anonymeter"}
        self._patch = monkeypatch
        self._models = ()
        self.trust = create_trial_site(self.site, hospital="Test hospital").trust_path
        (self.site / "secret").write_bytes(SECRET)
        monkeypatch.setattr("gatekeeper.pipeline.plan.figures_afforded", lambda *_: 0)
        monkeypatch.setattr(pool, "_local", workers(lambda step: self.execute(step)))
        monkeypatch.setattr(pdf, "render", plain_pdf)

    def models(self, rungs=0, **generators):
        self._models = tuple(generators)
        for name, generate in generators.items():
            entry = Generator(
                name,
                name,
                lambda job, rows=generate: Sample(rows(job)),
                (1, 1, 1),
                most_regularisation=rungs,
            )
            self._patch.setitem(CATALOGUE, name, entry)

    def with_every_metric(self):
        self.skipped.clear()

    def options(self, **options):
        return gatekeeper.Options(models=self._models or None, workers=1, **options)

    def run(self, out=None, **options):
        return gatekeeper.run(self.request, out or self.out, self.site, self.options(**options))

    def steps(self, step):
        """The candidates that this step has really been run on."""
        return sorted(task.recipe.name for task in self.tasks if task.name == step)

    def edit_request(self, **changes):
        edited(self.request, **changes)

    def policy(self, **changes):
        document = load_policy("controlled-research").model_dump(mode="json")
        for key, value in changes.items():
            document[key] = document[key] | value if isinstance(value, dict) else value
        (self.folder / "policy.yaml").write_text(yaml.safe_dump(document))
        return str(self.folder / "policy.yaml")

    def execute(self, task):
        self.tasks.append(task)
        return attempt(task, self.skipped)


def verdicts(run):
    return {name: found.verdict for name, found in run.record.decision.assessments.items()}


def failed_rules(run, name):
    outcomes = run.record.decision.assessments[name].outcomes
    return {outcome.rule for outcome in outcomes if outcome.verdict == "fail"}

"""A trial site with a few runs in different states, for trying the desk."""

from pathlib import Path

import yaml

from gatekeeper import shipped
from gatekeeper.core.policy import SignoffRole
from gatekeeper.demo.falls import write_demo
from gatekeeper.execution.options import Options
from gatekeeper.pipeline.events import Listener
from gatekeeper.pipeline.run import run
from gatekeeper.release import signoff
from gatekeeper.site.folder import open_site

_FIRST = ("Institute of Geriatrics (simulated)", "Develop a model that predicts inpatient falls")
_SECOND = ("School of Nursing (simulated)", "Teach the assessment of fall risk")
_OPEN = ("Open data portal (simulated)", "Publish a benchmark for predicting falls")
# Each is a folder, the rows of the simulated cohort that it uses, its terms and who has signed.
_RUNS: tuple[tuple[str, slice, tuple[str, str], tuple[SignoffRole, ...]], ...] = (
    ("released", slice(0, 2000), _FIRST, ("dpo", "controller")),
    ("second-recipient", slice(0, 2000), _SECOND, ("dpo",)),
    ("too-soon", slice(0, 2020), _SECOND, ()),
    ("next-month", slice(0, 3000), _FIRST, ()),
    ("small-ward", slice(3000, 3120), _OPEN, ()),
)


def make_runs(folder: Path, site: Path, listener: Listener) -> None:
    """Make real runs on a simulated cohort, with one quick model. Those that exist are kept."""
    inputs = folder / "simulated"
    template = write_demo(inputs, _RUNS[-1][1].stop, 0)
    request = yaml.safe_load(template.read_bytes())
    header, *rows = (inputs / request["data"]["path"]).read_text("utf-8").splitlines(keepends=True)
    policy = yaml.safe_load((shipped.folder("policies") / "controlled-research.yaml").read_bytes())
    (inputs / "policy.yaml").write_text(yaml.safe_dump(policy | {"signoff": ["dpo", "controller"]}))
    for name, patients, (recipient, purpose), signers in _RUNS:
        if (folder / name / "audit").exists():
            continue
        (inputs / f"{name}.csv").write_text(header + "".join(rows[patients]), "utf-8")
        own = {"data": {"path": f"{name}.csv"}, "recipient": recipient, "purpose": purpose}
        own["policy"] = "public" if recipient == _OPEN[0] else "policy.yaml"
        (inputs / f"{name}.yaml").write_text(yaml.safe_dump(request | own, sort_keys=False))
        options = Options(effort="quick", models=("boosted",))
        result = run(inputs / f"{name}.yaml", folder / name, site, options, listener)
        for role in signers if result.status == "awaiting_signoff" else ():
            signoff.approve(folder / name, open_site(site), role)

"""`demo`."""

from itertools import count
from pathlib import Path

import click
from click import option

from gatekeeper.cli.commands.desk import serve_until_stopped
from gatekeeper.cli.flags import PATH
from gatekeeper.cli.reply import Command, Reply

_PATIENTS = 4000


@click.command(cls=Command)
@option("--out", type=PATH, metavar="DIR", help="Default: a new gatekeeper-demo.")
@option("--keep-work", is_flag=True, help="Keep the files in DIR/work.")
@option("--linked", is_flag=True, help="Patients with laboratory results and diagnoses over time.")
@option("--omop", is_flag=True, help="A practice in the OMOP Common Data Model.")
@option("--desk", is_flag=True, help="Make a few runs, and serve the officer's desk for them.")
def demo(out: Path | None, keep_work: bool, linked: bool, omop: bool, desk: bool) -> Reply | None:
    """The whole job, on a simulated cohort."""
    from gatekeeper.cli.progress import watching
    from gatekeeper.cli.summary import summarise
    from gatekeeper.core.errors import InputError
    from gatekeeper.demo.falls import write_demo
    from gatekeeper.demo.kidney_clinic import write_linked_demo
    from gatekeeper.execution.options import Options
    from gatekeeper.pipeline.run import run
    from gatekeeper.site.trial import create_trial_site

    if desk + linked + omop > 1 or (desk and keep_work):
        raise click.UsageError("Choose one of --linked, --omop and --desk, which keeps no work.")
    folder = out or _new_folder()
    site, inputs = folder / "site", folder / "simulated"
    if not inputs.is_dir() and folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty.", "Name a new folder with --out.")
    inputs.mkdir(parents=True, exist_ok=True)
    if not site.exists():
        create_trial_site(site, hospital="Demonstration hospital")
    if desk:
        from gatekeeper.desk.demo import make_runs

        with watching(None) as listener:
            make_runs(folder, site, listener)
        serve_until_stopped(site)
        return None
    if omop:
        request = _drafted_cdm(inputs)
    else:
        request = (write_linked_demo if linked else write_demo)(inputs, _PATIENTS, 0)
    options = Options(effort="quick", keep_work=keep_work)
    with watching(None) as listener:
        result = run(request, folder, site, options, listener)

    reply, trust = summarise(result, site), site / "trust" / "ca.pem"
    checked = folder / ("release" if result.file else "audit")
    return Reply(
        reply.document | {"site": str(site), "trust": str(trust), "request": str(request)},
        f"{reply.text}\n\nThe patients are simulated, and the keys are trial keys. A recipient "
        f"would now run:\n  gatekeeper verify {checked} --trust {trust}",
        reply.exit_code,
    )


def _drafted_cdm(folder: Path) -> Path:
    from dataclasses import replace

    from gatekeeper.core.request import Source
    from gatekeeper.demo.cdm import write_cdm
    from gatekeeper.demo.falls import DEMO_TERMS
    from gatekeeper.drafting import Choices, render
    from gatekeeper.drafting.omop import compose_omop

    cdm = write_cdm(folder / "cdm", _PATIENTS, 0)
    draft = compose_omop(Source(path=str(cdm)), None, None, Choices())
    terms = {"purpose": "Demonstration: a simulated practice in OMOP", **DEMO_TERMS}
    text = render(replace(draft, request=draft.request.model_copy(update=terms)), folder)
    (folder / "request.yaml").write_text(f"{text}simulated: true\n", encoding="utf-8")
    return folder / "request.yaml"


def _new_folder() -> Path:
    names = ("gatekeeper-demo" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(folder for folder in map(Path, names) if not folder.exists())

"""The installed command, with real workers, models and reports."""

import json
import re
import subprocess

import pytest
import yaml

from gatekeeper.cli.main import main
from gatekeeper.demo.falls import simulate
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from tests.commands import edited, installed, trial_site


def gatekeeper(*words, code=0):
    done = installed(*words, "--json")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout), done.stdout + done.stderr


def test_the_demo_trains_every_model_and_its_release_verifies(tmp_path):
    (tmp_path / "simulated").mkdir()
    trial_site(tmp_path / "site")  # with a fixed secret, and so a fixed holdout
    run, _ = gatekeeper("demo", "--out", tmp_path)
    verdicts = {candidate["name"]: candidate["verdict"] for candidate in run["candidates"]}
    assert run["status"] == "released" and verdicts[run["selected"]] == "pass"
    assert {n for n, entry in CATALOGUE.items() if entry.by_default} <= set(
        verdicts
    ) and "error" not in verdicts.values()
    assert not (tmp_path / "work").exists()
    assert gatekeeper("verify", tmp_path / "release", "--trust", run["trust"])[0]["release"]
    with (tmp_path / "release" / "synthetic.csv").open("a") as file:
        file.write("\n")
    gatekeeper("verify", tmp_path / "release", "--trust", run["trust"], code=4)


def test_a_small_cohort_is_refused_with_a_size_and_no_patients_value_shows(tmp_path):
    rows = simulate(110, 0)
    for row in range(3):  # so that there is surely a training patient among them
        marked = "ZZMARKER9", 98765.4, f"ZZPATIENT7{row}"
        rows.loc[row, ["diagnosis", "creatinine", "patient_id"]] = marked
    data, request, site = tmp_path / "ward.csv", tmp_path / "request.yaml", tmp_path / "site"
    rows.to_csv(data, index=False)
    said = [
        gatekeeper("setup", "--site", site, "--trial")[1],
        gatekeeper("inspect", data)[1],
        gatekeeper("init", data, "--target", "fall", "--policy", "public", "-o", request)[1],
    ]
    # This secret holds out over 30 of them, with whom a lucky file could pass.
    (site / "secret").write_bytes((0).to_bytes(32))
    policy = tmp_path / "policy.yaml"  # without refits, which would only take time
    policy.write_text(yaml.safe_dump(load_policy("public").model_dump(mode="json") | {"refits": 0}))
    edited(request, policy=str(policy))
    outlook, checked = gatekeeper("check", request, "--site", site)
    assert not outlook["cohort_large_enough"] and outlook["patients_needed"] > 300
    words = ["--site", site, "--out", tmp_path / "run", "--effort", "quick", "--workers", "1"]
    run, ran = gatekeeper("run", request, *words, "--models", "boosted", code=3)
    assert run["status"] == "refused" and run["patients_needed"] > 300
    audit = tmp_path / "run" / "audit"
    said += [checked, ran, request.read_text(), (audit / "record.json").read_text()]
    said += [subprocess.check_output(["pdftotext", audit / "report.pdf", "-"], text=True)]
    said += [(site / "ledger.sqlite").read_bytes().decode("latin-1")]
    # A score such as 8/81 has the same digits among its decimals.
    assert not re.findall(r"ZZMARKER9|ZZPATIENT7|(?<![\d.])98,?765", "\n".join(said))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fly", "No such command"),
        ("run request.yaml --out run", "No site folder"),
        ("check nothing.yaml", "nothing.yaml cannot be read"),
        ("check nothing.yaml --workers 0", "--workers is not valid"),
        ("check nothing.yaml --policy public --models gpt", "no model called gpt"),
        ("policy show lax", "no policy called lax"),
    ],
)
def test_bad_usage_gets_a_cause_and_a_fix(words, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*words.split(), "--json"]) == 2
    out, err = capsys.readouterr()
    assert cause in err and "Fix: " in err and json.loads(out)["status"] == "error"


def test_a_shown_policy_is_a_policy_file(capsys, tmp_path):
    assert main(["policy", "show", "public"]) == 0
    (tmp_path / "ours.yaml").write_text(capsys.readouterr().out)
    assert main(["policy", "show", str(tmp_path / "ours.yaml"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["signoff"] == ["dpo"]

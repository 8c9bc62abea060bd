"""Declared analyses through the real commands, checked by another library on the released file."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula import api as formulas

from tests.commands import QUICK, drafted, edited, gatekeeper, text_of, trial_site

FORMULA = "score ~ treated * visit + age"


def visits(patients=900):
    """The treatment works only over time, so first rows do not show it."""
    rng = np.random.default_rng(0)
    own = pd.DataFrame(
        {
            "patient_id": [f"P{number:05}" for number in range(patients)],
            "age": rng.integers(40, 85, patients),
            "treated": rng.integers(0, 2, patients),
            "score": rng.normal(50, 4, patients),
        }
    )
    rows = own.loc[own.index.repeat(rng.integers(2, 6, patients))]
    rows = rows.assign(visit=rows.groupby("patient_id").cumcount())
    change = rows["visit"] * (1 - 1.5 * rows["treated"]) + rng.normal(0, 3, len(rows))
    return rows.assign(score=(rows["score"] + rows["age"] / 10 + change).round(1))


def clustered(rows):
    groups = {"groups": pd.factorize(rows["patient_id"])[0]}
    return formulas.ols(FORMULA, rows).fit(cov_type="cluster", cov_kwds=groups)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visits")
    request = drafted(visits(), folder, "--time", "visit", "--analysis", f"linear: {FORMULA}")
    first = {"formula": "linear: score ~ treated", "rows": "first", "required": False}
    edited(request, analyses=[f"linear: {FORMULA}", first])
    site = trial_site(folder / "site")
    gatekeeper("run", request, "--site", site, "--out", folder / "run", *QUICK)
    return folder / "run"


def test_an_analysis_of_visits_is_of_all_of_them_with_clustered_errors(run):
    record = json.loads((run / "audit/record.json").read_text())
    everything, first = record["usefulness"]["analyses"]
    file = pd.read_csv(run / "release" / record["file"]["name"])
    printed, fitted = everything["contrasts"][-1], clustered(file)
    assert printed["term"] == "treated:visit"
    assert printed["synthetic"]["value"] == pytest.approx(fitted.params["treated:visit"])
    reach = printed["synthetic"]["upper"] - printed["synthetic"]["value"]
    assert reach == pytest.approx(1.96 * fitted.bse["treated:visit"], rel=0.01)
    assert abs(printed["synthetic"]["value"] - printed["real"]["value"]) < 0.3 * reach / 1.96

    on_first = formulas.ols("score ~ treated", file.groupby("patient_id").head(1)).fit()
    assert first["contrasts"][0]["synthetic"]["value"] == pytest.approx(on_first.params["treated"])


def test_the_report_says_which_rows_were_fitted(run):
    text = text_of(run / "release/report.pdf")
    assert "Fitted to all visits, with standard errors clustered by patient" in text
    assert "first visit only" in text and "no rule held the file" in text
    assert "not robust or clustered" not in text


def test_the_file_answers_for_the_whole_cohort(run):
    record = json.loads((run / "audit/record.json").read_text())
    file = pd.read_csv(run / "release" / record["file"]["name"])
    real, fitted = clustered(visits()), clustered(file)
    assert file["patient_id"].nunique() == 900
    assert (np.abs(fitted.params - real.params) / real.bse).drop("Intercept").max() < 0.3
    printed = record["usefulness"]["analyses"][0]["contrasts"][-1]["real"]["value"]
    assert printed == pytest.approx(real.params["treated:visit"])
    chosen = next(c for c in record["candidates"] if c["name"] == record["decision"]["selected"])
    on_final = {finding["rule"] for finding in chosen["final"]["findings"]}
    assert on_final >= {"copies", "outliers", "top_ranked", "rare_values", "estimates"}
    assert "The file answers for the whole cohort" in text_of(run / "release/report.pdf")


def test_the_codebooks_python_lines_give_the_corrected_interval(run, monkeypatch):
    monkeypatch.chdir(run / "release")
    advice = json.loads(Path("datapackage.json").read_text())["description"]
    assert "lay within one standard error of the real one: linear" in advice
    lines = re.findall(r"```python\n(.*?)```", advice, re.S)[0].replace("'ID'", "'patient_id'")
    names = {}
    exec(lines.replace("OUTCOME", "score").replace("EXPOSURE", "treated"), names)
    factor = float(re.findall(r"by at least (\d+\.\d)", advice)[0])
    assert factor >= 2**0.5 and names["fit"].cov_type == "cluster"
    assert list(names["reach"]) == pytest.approx(list(1.96 * factor * names["fit"].bse))


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_codebooks_r_lines_give_the_same_interval(run):
    advice = json.loads((run / "release/datapackage.json").read_text())["description"]
    lines = re.findall(r"```r\n(.*?)```", advice, re.S)[0].replace("~ID", "~patient_id")
    lines = lines.replace("OUTCOME", "score").replace("EXPOSURE", "treated")
    printed = subprocess.check_output(["Rscript", "-"], input=lines, cwd=run / "release", text=True)
    file = pd.read_csv(run / "release/synthetic.csv")
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": file.patient_id.factorize()[0]}}
    fit = formulas.ols("score ~ treated", file).fit(**clustered)
    reach = 1.96 * float(re.findall(r"by at least (\d+\.\d)", advice)[0]) * fit.bse["treated"]
    expected = [fit.params["treated"] - reach, fit.params["treated"] + reach]
    assert list(map(float, printed.split()[-2:])) == pytest.approx(expected, abs=1e-4)

import json

import pandas as pd
import pytest
from scipy import stats

from gatekeeper.cli.main import main
from gatekeeper.study.medians import dunn
from tests.records import candidate, make_record, measurements

QUALITIES = {"boosted": 0.9, "arf": 0.75, "tvae": 0.6, "ctgan": 0.45, "privbayes": 0.3}


def write_run(folder, table, seed=0, cause="requested"):
    candidates = tuple(
        candidate(name).model_copy(update={"measurements": measurements(q, seed=(table, seed))})
        for name, q in QUALITIES.items()
    )
    record = make_record(candidates=candidates, run_id=f"{table}-{seed}", seed=seed)
    changed = {
        "cohort": record.cohort.model_copy(update={"fingerprint": str(table), "rows": 900 * table}),
        "ranking": record.ranking.model_copy(update={"cause": cause}),
    }
    run = folder / record.run_id
    (run / "audit").mkdir(parents=True)
    (run / "audit/record.json").write_text(record.model_copy(update=changed).model_dump_json())
    return str(run)


def study(capsys, out, *runs):
    code = main(["study", *runs, "--out", str(out), "--json"])
    return code, json.loads(capsys.readouterr().out)


def test_a_plain_trade_off_is_found_by_every_analysis(tmp_path, capsys):
    runs = [write_run(tmp_path, table) for table in range(1, 6)] + [write_run(tmp_path, 1, seed=1)]
    code, found = study(capsys, tmp_path / "out", *runs)
    tables = found["tables"]
    assert (code, found["left_out"], len(found["datasets"])) == (0, [], 5)
    assert tables["pca_variance"][0]["explained"] > 0.99
    assert {(r["fidelity_utility"], r["privacy"]) for r in tables["pc1_agreement"]} == {(1, 1)}
    assert all((r["PC1"] > 0) == (r["family"] == "privacy") for r in tables["pca_correlations"])
    assert {row["lower"] for row in tables["pc1_stability"]} == {1}
    assert len(tables["pc1_stability"]) == 5 * 6 * 3  # tables, changes, orders compared
    assert tables["pc1_seeds"][0]["order"] == 1
    assert {row["privacy"] for row in tables["best_models"]} == {"privbayes"}
    assert [row["macro_f1"] for row in tables["meta_trees"]] == [1, 1]
    for name in ("shortcut", "shortcut_without_boosted", "shortcut_thresholds"):
        assert [(r["trusted"], r["same_pick"]) for r in tables[name]] == [(6, 6), (6, 6)]
    assert {row["full_pick"] for row in tables["shortcut_runs_without_boosted"]} == {"arf"}
    assert len(list((tmp_path / "out").glob("*.png"))) == 4


def test_with_two_runs_what_needs_more_says_so(tmp_path, capsys):
    code, found = study(capsys, tmp_path / "out", write_run(tmp_path, 1), write_run(tmp_path, 2))
    assert code == 0
    assert "meta_trees: it needs runs on 5 different tables." in found["left_out"]
    assert not (tmp_path / "out/meta_trees.csv").exists()
    assert len(pd.read_csv(tmp_path / "out/medians.csv")) == 12


def test_a_run_that_took_the_shortcut_is_named(tmp_path, capsys):
    runs = write_run(tmp_path, 1), write_run(tmp_path, 2, cause=None)
    code, found = study(capsys, tmp_path / "out", *runs)
    assert code == 2
    assert "--ranking full" in found["error"]


def test_dunn_on_two_groups_is_kruskal_wallis():
    a, b = [1, 2, 2, 5, 3], [4, 5, 7, 8]
    result = dunn(pd.Series(a + b, index=["a"] * 5 + ["b"] * 4)).iloc[0]
    assert result.p_bonferroni == pytest.approx(stats.kruskal(a, b).pvalue)

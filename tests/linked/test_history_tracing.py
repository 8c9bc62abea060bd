"""Codes that trace the members, although no history is copied and no summary holds them."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.extract import read_extract
from gatekeeper.evaluation.attacks.history_tracing import history_scores
from gatekeeper.evaluation.trial import Split, Trial
from tests.linked.clinic import draft

PATIENTS = 1000


def test_the_members_counts_of_many_codes_trace_them_and_fresh_counts_do_not(tmp_path):
    rng, ids = np.random.default_rng(0), [f"R{n:04}" for n in range(PATIENTS)]
    codes = np.array([f"drug {n}" for n in range(500)], object)
    patients = pd.DataFrame({"patient_id": ids, "sex": ["F", "M"] * 500, "age": [30, 50] * 500})
    drugs = pd.DataFrame({"patient_id": ids * 8, "drug": rng.choice(codes, 8 * PATIENTS)})
    real = read_extract(draft(tmp_path, {"patients": patients, "drugs": drugs}).request).cohort
    held = np.arange(PATIENTS) % 3 == 0
    split = Split(
        cohort=real, held_out=held, schema=real.schema, smallest_cell=5, seed=0, scratch=tmp_path
    )
    rows = split.members.rows

    def auc(given):
        file = Cohort(real.tables, rows | {"drugs": rows["drugs"].assign(drug=given)})
        scores = history_scores(Trial(split=split, synthetic=file), np.arange(PATIENTS))
        return roc_auc_score(~held, scores)

    assert auc(rng.permutation(rows["drugs"].drug)) > 0.62
    assert abs(auc(rng.choice(codes, len(rows["drugs"]))) - 0.5) < 0.06

import numpy as np
import pytest

from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.together import Earlier, together
from gatekeeper.evaluation.trial import Split, Trial
from tests.ledger.test_recognition import ward


@pytest.mark.parametrize("leaks", [True, False])
def test_subtracting_the_earlier_file_finds_newcomers_whom_the_new_one_copies(tmp_path, leaks):
    real, earlier = (ward(seed).drop(columns="sex").astype(float) for seed in (0, 1))
    schema = Schema(columns=tuple(Column(name=name, type="number") for name in real))
    split = Split.from_rows(
        schema=schema,
        train=real[:700],
        holdout=real[700:],
        train_patients=np.arange(700),
        holdout_patients=np.arange(700, 1000),
        smallest_cell=5,
        seed=0,
        scratch=tmp_path,
    )
    is_newcomer = np.arange(1000) % 4 == 0
    added = (real if leaks else ward(2)[list(real)])[:700][is_newcomer[:700]]
    new = earlier.copy()
    new.iloc[: 3 * len(added)] = np.tile(added.to_numpy(float), (3, 1))
    found = together(Trial.from_rows(split, new), [Earlier(schema, earlier, ~is_newcomer)])
    assert (found.lower > 0.6) == leaks and (leaks or found.lower == 0.5)
    assert found.parts["added_trees"] < 0.56

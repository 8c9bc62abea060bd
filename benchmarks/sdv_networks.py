"""SDV's three networks: ours at `standard`, fully trained, beside the library's defaults.

    python -m benchmarks.sdv_networks --data DIR [TABLE...] [--models ...] [--ways ...] [--seeds N]

It fits the models in this process, and does not run the command. Each is fitted on the same 80% of
a table, and scored by the task AUC on the rest and by the detection AUC. The library's default gets
the parsed table with its types, and no other preparation.
"""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import parallel_config
from sdv.metadata import Metadata
from sdv.single_table import CopulaGANSynthesizer, CTGANSynthesizer, TVAESynthesizer

from benchmarks import harness, tables
from benchmarks.dp_curve import quality
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.schema import Schema
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise

LIBRARY = {"ctgan": CTGANSynthesizer, "copula_gan": CopulaGANSynthesizer, "tvae": TVAESynthesizer}
WAYS = ("quick", "standard", "default")


def by_default(model: str, train: pd.DataFrame, schema: Schema, seed: int) -> pd.DataFrame:
    columns = {
        column.name: {"sdtype": "categorical" if column.is_categorical else "numerical"}
        for column in schema.columns
    }
    np.random.seed(seed)
    torch.manual_seed(seed)
    synthesizer = LIBRARY[model](Metadata.load_from_dict({"tables": {"t": {"columns": columns}}}))
    with parallel_config(backend="sequential"):
        synthesizer.fit({"t": train})
    return synthesizer.sample(len(train))["t"]


def measure(name: str, data: Path, models: list[str], ways: list[str], seeds: int) -> None:
    request = tables.draft(name, data).request
    table = load_cohort(request)
    rows, schema = table.rows.sample(frac=1, random_state=0), table.schema
    holdout, train = rows[: len(rows) // 5], rows[len(rows) // 5 :].reset_index(drop=True)
    training = TrainingSet(Cohort.flat(schema, train, np.arange(len(train)), request.rules), 5)
    for model, way in product(models, ways):
        fits = []
        for seed in range(seeds):
            started = time.process_time()
            if way == "default":
                made = by_default(model, train, schema, seed)
            else:
                recipe = Recipe(name=model, model=model, title=model, effort=way)
                made = synthesise(recipe, training, seed).cohort.records
            seconds = round(time.process_time() - started, 1)
            fits.append(quality(made, holdout, schema) | {"cpu_seconds": seconds})
        result = {figure: [fit[figure] for fit in fits] for figure in fits[0]}
        harness.save("sdv_networks", f"{name}/{model}/{way}", result)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("names", nargs="*", default=["aids", "support2"])
    parser.add_argument("--models", nargs="+", choices=LIBRARY, default=list(LIBRARY))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.names:
        measure(name, options.data, options.models, options.ways, options.seeds)


if __name__ == "__main__":
    main()

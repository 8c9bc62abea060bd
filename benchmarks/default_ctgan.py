"""The yardstick: one fit of SDV's CTGAN at its defaults, on one thread and 80% of a table.

    python -m benchmarks.default_ctgan TABLE DIR SECONDS

Prints "finished" and the time of the fit alone. After SECONDS it prints "projected" instead,
and the time that the whole would take at the pace of the epochs so far.
"""

import os
import sys
import threading
import time
from pathlib import Path

import torch
from sdv.metadata import Metadata
from sdv.single_table import CTGANSynthesizer

from benchmarks.tables import load

EPOCHS = 300


def main(name: str, data: str, seconds: str) -> None:
    torch.set_num_threads(1)
    table = load(name, Path(data))
    columns = {
        column.name: {"sdtype": "categorical" if column.is_categorical else "numerical"}
        for column in table.schema.columns
    }
    model = CTGANSynthesizer(Metadata.load_from_dict({"tables": {"t": {"columns": columns}}}))
    started = time.monotonic()

    def leave(how: str, still: float = 0) -> None:
        print(how, round(time.monotonic() - started + still, 1), flush=True)
        os._exit(0)

    def watch() -> None:
        ended: list[float] = []
        while len(ended) < 5 or time.monotonic() - started < float(seconds):
            time.sleep(0.05)
            losses = getattr(getattr(model, "_model", None), "loss_values", None)
            ended += [time.monotonic()] * (0 if losses is None else len(losses) - len(ended))
        leave("projected", (EPOCHS - len(ended)) * (ended[-1] - ended[0]) / (len(ended) - 1))

    threading.Thread(target=watch, daemon=True).start()
    model.fit({"t": table.rows.sample(frac=0.8, random_state=0)})
    leave("finished")


if __name__ == "__main__":
    main(*sys.argv[1:])

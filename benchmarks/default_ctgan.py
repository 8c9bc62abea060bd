"""The yardstick: one fit of SDV's CTGAN at its defaults, on one thread and 80% of a table.

    python -m benchmarks.default_ctgan TABLE DIR SECONDS

Prints "finished" or, after SECONDS, "stopped", and the time of the fit alone.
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


def main(name: str, data: str, seconds: str) -> None:
    torch.set_num_threads(1)
    table = load(name, Path(data))
    columns = {
        column.name: {"sdtype": "categorical" if column.is_categorical else "numerical"}
        for column in table.schema.columns
    }
    model = CTGANSynthesizer(Metadata.load_from_dict({"tables": {"t": {"columns": columns}}}))
    started = time.monotonic()

    def leave(how: str) -> None:
        print(how, round(time.monotonic() - started, 1), flush=True)
        os._exit(0)

    timer = threading.Timer(float(seconds), leave, ["stopped"])
    timer.daemon = True
    timer.start()
    model.fit({"t": table.rows.sample(frac=0.8, random_state=0)})
    leave("finished")


if __name__ == "__main__":
    main(*sys.argv[1:])

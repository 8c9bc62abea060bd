"""Any small mixed table is processed or refused with exit 2, never with an internal fault."""

import csv
import random

import pytest

from gatekeeper.cli.main import main

NAMES = ["age", "id", "patient_id", "", "Größe", "a b", "=x", "1", "no", "date", "age", "plz"]
KINDS = [
    lambda draw: draw.randint(0, 100),
    lambda draw: draw.randint(0, 1),
    lambda draw: draw.gauss(0, 1),
    lambda draw: draw.choice([1e-300, 1e300, -1e18, 0]),
    lambda draw: 7,
    lambda draw: "",
    lambda draw: draw.choice(["yes", "no", "NA"]),
    lambda draw: draw.choice(["None", "O'Neil", 'a "b"', "c,d", "=1", "é\n"]),
    lambda draw: f"{draw.randint(0, 999):04d}",
    lambda draw: f"{draw.randint(1700, 2250)}-{draw.randint(1, 12):02d}-{draw.randint(1, 28):02d}",
    lambda draw: f"{draw.randint(1, 28)}.{draw.randint(1, 12)}.2024 {draw.randint(0, 23)}:30",
    lambda draw: " ".join(draw.choices(NAMES, k=9)),
]


def write_table(path, seed):
    draw = random.Random(seed)
    names = ["outcome", *draw.sample(NAMES, draw.randint(1, 6))]
    kinds = [draw.choice(KINDS[:4] + KINDS[6:9]), *draw.choices(KINDS, k=len(names) - 1)]
    gaps = draw.choice([0, 0, 0.1, 0.7])
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=draw.choice(",;\t"))
        writer.writerow(names)
        for _ in range(draw.choice([1, 3, 12, 60, 300])):
            writer.writerow(["" if draw.random() < gaps else kind(draw) for kind in kinds])


def check(ward, seed):
    data, request = ward.folder / "table.csv", ward.folder / "drafted.yaml"
    write_table(data, seed)
    codes = [
        main(["inspect", str(data)]),
        main(["init", str(data), "--target", "outcome", "-o", str(request)]),
    ]
    if codes[-1] == 0:
        flags = f"--site {ward.site} --out {ward.out} --effort quick --models boosted --workers 1"
        codes.append(main(["run", str(request), *flags.split()]))
    return codes


@pytest.mark.parametrize("seed", range(25))
def test_it_ends_in_a_decision_or_a_message(ward, seed, capsys):
    ward.with_every_metric()
    ward.skipped.add("baseline")
    codes = check(ward, seed)
    assert set(codes) <= {0, 2, 3}, capsys.readouterr().err

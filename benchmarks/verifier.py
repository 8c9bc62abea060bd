"""Builds gatekeeper-verify, installs it afresh, and holds it to what `gatekeeper verify` says.

    python -m benchmarks.verifier

It needs a package index. One release is the stored one of format 1; the other is made here.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

from pyhanko.pdf_utils.generic import DictionaryObject, NameObject, TextStringObject
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader

from benchmarks import harness
from gatekeeper.demo.falls import write_demo
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.signing.additions import end_of

_ROOT = Path(__file__).parents[1]
_STORED = _ROOT / "tests/stored/v1"
_GATEKEEPER = (sys.executable, "-m", "gatekeeper")


def _flipped(content: bytes) -> bytes:
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def _retitled(pdf: bytes) -> bytes:
    writer, output = IncrementalPdfFileWriter(BytesIO(pdf)), BytesIO()
    writer.set_info(DictionaryObject({NameObject("/Title"): TextStringObject("Harmless")}))
    writer.write(output)
    return output.getvalue()


def _seal_alone(pdf: bytes) -> bytes:
    return pdf[: end_of(PdfFileReader(BytesIO(pdf)).embedded_signatures[0])]


# The file, and what it then holds; None deletes it.
_TAMPERINGS: dict[str, tuple[str, Callable[[bytes], bytes | None]]] = {
    "a bit of the data": ("synthetic.csv", _flipped),
    "no data": ("synthetic.csv", lambda _: None),
    "a bit of the codebook": ("datapackage.json", _flipped),
    "no codebook": ("datapackage.json", lambda _: None),
    "a bit of the report": ("report.pdf", _flipped),
    "a line after the report": ("report.pdf", lambda pdf: pdf + b"\n"),
    "a new title": ("report.pdf", _retitled),
    "the approval cut off": ("report.pdf", _seal_alone),
    "no report": ("report.pdf", lambda _: None),
}


def _run(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True, capture_output=True)


def _install(folder: Path) -> tuple[Path, dict[str, Any]]:
    wheels, home = folder / "wheels", folder / "venv"
    _run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", wheels, _ROOT / "verifier")
    (wheel,) = wheels.glob("*.whl")
    _run(sys.executable, "-m", "venv", home)
    _run(home / "bin/pip", "install", wheel)
    files = [path for path in home.rglob("*") if path.is_file() and not path.is_symlink()]
    return home / "bin/gatekeeper-verify", {
        "wheel_kb": round(wheel.stat().st_size / 1e3),
        "environment_mb": round(sum(path.stat().st_size for path in files) / 1e6, 1),
        "packages": sorted(path.stem for path in home.rglob("site-packages/*.dist-info")),
    }


def _release(folder: Path) -> tuple[Path, Path]:
    site, run = folder / "site", folder / "run"
    policy = load_policy("controlled-research").model_copy(update={"signoff": ("dpo",)})
    (folder / "policy.yaml").write_text(policy.model_dump_json())
    _run(*_GATEKEEPER, "setup", "--trial", "--site", site)
    _run(
        *(*_GATEKEEPER, "run", write_demo(folder, 3000, 0), "--site", site, "--out", run),
        *("--policy", folder / "policy.yaml", "--effort", "quick", "--models", "boosted"),
        *("--workers", 1),
    )
    _run(*_GATEKEEPER, "approve", run, "--role", "dpo", "--site", site)
    return run / "release", site / "trust/ca.pem"


def _verdict(small: Path, release: Path, trust: Path) -> dict[str, Any]:
    # Without an environment, so that the small one cannot find the checkout.
    ours, theirs = (
        subprocess.run(
            [*program, release, "--trust", trust, "--json"], capture_output=True, env=environment
        )
        for program, environment in (([small], {}), ([*_GATEKEEPER, "verify"], None))
    )
    same = json.loads(ours.stdout) == json.loads(theirs.stdout)
    return {"exit_code": ours.returncode, "as_verify": same}


def _verdicts(small: Path, release: Path, trust: Path, foreign: Path, copy: Path) -> dict[str, Any]:
    found = {"untouched": _verdict(small, release, trust)}
    found["another hospital's trust file"] = _verdict(small, release, foreign)
    (shutil.copytree(release, copy) / "more.csv").touch()
    found["a further file"] = _verdict(small, copy, trust)
    (copy / "more.csv").unlink()
    for tampering, (name, change) in _TAMPERINGS.items():
        if (release / name).exists():
            (copy / name).unlink()
            if content := change((release / name).read_bytes()):
                (copy / name).write_bytes(content)
            found[tampering] = _verdict(small, copy, trust)
            shutil.copy(release / name, copy / name)
    return found


def main() -> None:
    with harness.workshop(harness.arguments(__doc__).parse_args().keep) as place:
        folder = Path(place).absolute()
        small, size = _install(folder)
        harness.save("verifier", "install", size)
        old, old_trust = _STORED / "run/release", _STORED / "site/trust/ca.pem"
        new, new_trust = _release(folder)
        for name, case in (("1", (old, old_trust, new_trust)), ("2", (new, new_trust, old_trust))):
            harness.save("verifier", f"format {name}", _verdicts(small, *case, folder / name))


if __name__ == "__main__":
    main()

"""gatekeeper-verify works from the files that it packs, with nothing but what it requires."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from gatekeeper.site.trial import create_trial_site
from tests.signing.hospital import published

PROJECT = Path(__file__).parents[2] / "verifier"
SETTINGS = tomllib.loads((PROJECT / "pyproject.toml").read_text())
PROGRAM = """
import pkgutil, sys
sys.modules.update(dict.fromkeys({absent}))
verify = pkgutil.resolve_name({entry!r})
assert sys.modules["gatekeeper"].__file__.startswith({home!r})
verify()
"""


def plain(name):
    return re.sub(r"[-_.]", "-", re.match(r"[\w.-]+", name)[0].lower())


def required(requirements):
    found, waiting = set(), list(requirements)
    while waiting:
        requirement = waiting.pop()
        if "extra ==" not in requirement and (name := plain(requirement)) not in found:
            found.add(name)
            for installed in metadata.distributions(name=name):
                waiting += installed.requires or ()
    return found


def test_it_accepts_a_release_and_catches_a_changed_one(tmp_path):
    home = tmp_path / "installed"
    packed = SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for source, target in packed.items():
        (home / target).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (PROJECT / source).is_dir() else shutil.copy
        copy(PROJECT / source, home / target)
    there = required(SETTINGS["project"]["dependencies"]) | {"gatekeeper"}
    absent = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not there & set(map(plain, owners)) and module not in sys.stdlib_module_names
    ]
    assert {"numpy", "pandas", "weasyprint"} <= set(absent)
    program = PROGRAM.format(
        absent=[*absent, "fcntl", "pwd", "grp", "resource", "termios"],  # Windows has none of these
        entry=SETTINGS["project"]["scripts"]["gatekeeper-verify"],
        home=str(home),
    )
    site = create_trial_site(tmp_path / "site")
    release = published(site) / "release"

    def run():
        words = [sys.executable, "-c", program, release, "--trust", site.trust_path, "--json"]
        done = subprocess.run(words, cwd=home, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)["status"]

    assert run() == (0, "released")
    (release / "synthetic.csv").write_text("age\n1\n")
    assert run() == (4, "invalid")


def test_it_asks_for_the_versions_that_gatekeeper_does():
    whole = tomllib.loads((PROJECT.parent / "pyproject.toml").read_text())["project"]
    assert set(SETTINGS["project"]["dependencies"]) <= {
        re.sub(r"\[.*\]", "", requirement) for requirement in whole["dependencies"]
    }
    assert SETTINGS["project"]["scripts"].items() <= whole["scripts"].items()

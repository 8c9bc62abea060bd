import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def imported():
    for path in (ROOT / "gatekeeper").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


def test_every_package_that_the_product_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    declared = {canonicalize_name(Requirement(line).name) for line in listed}
    providers = packages_distributions()
    outside = set(imported()) - sys.stdlib_module_names - {"gatekeeper"}
    assert not {n for n in outside if not declared & set(map(canonicalize_name, providers[n]))}


def test_the_product_neither_mocks_nor_parses_arguments_by_hand():
    assert not {"unittest", "argparse"} & set(imported())

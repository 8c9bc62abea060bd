"""Fail on product code that the product does not use. A test's call does not count.

vulture finds names that nothing mentions. It cannot tell two functions of one name apart, so each
module's own functions and classes are also followed through the imports. What is left is used
if a template names it, or if a library calls it: through a decorator, as a member of a library's
class that is overridden, or as a field of a stored pydantic model.
"""

import ast
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, nodes
from pydantic import BaseModel
from vulture import Vulture

ROOT = Path(__file__).parents[1]
_REGISTERING = (
    *("validator", "_entry", "serializer"),  # pydantic
    "command",  # click
    *("route", "get", "post", "errorhandler", "_request", "context_processor"),  # Flask
)

Place = tuple[Path, int, str]


def module_name(path: Path) -> str:
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def template_names() -> set[str]:
    jinja = Environment(extensions=["jinja2.ext.i18n", "jinja2.ext.do", "jinja2.ext.loopcontrols"])
    files = [*(ROOT / "templates").rglob("*.html"), *(ROOT / "gatekeeper").rglob("*.html")]
    trees = [jinja.parse(path.read_text("utf-8")) for path in files]
    return {node.attr for tree in trees for node in tree.find_all(nodes.Getattr)} | {
        node.value  # as in `selectattr("finding")`
        for tree in trees
        for node in tree.find_all(nodes.Const)
    }


def unmentioned() -> Iterator[Place]:
    vulture = Vulture()
    vulture.scavenge([ROOT / "gatekeeper"])
    in_templates = template_names()
    for item in vulture.get_unused_code():
        # An attribute that is only set is a setting of a library's object.
        if item.typ != "attribute" and item.name not in in_templates:
            yield item.filename, item.first_lineno, item.name


def unimported(trees: dict[Path, ast.Module]) -> Iterator[Place]:
    used = set()
    for path, tree in trees.items():
        imports = [
            (alias.asname or alias.name, f"{node.module}.{alias.name}")
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        ]
        origins = dict(imports)
        used.update(origin for _, origin in imports)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                used.add(f"{module_name(path)}.{node.id}")
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                used.add(f"{origins.get(node.value.id)}.{node.attr}")
    for path, tree in trees.items():
        for node in tree.body:
            name = node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else None
            if name and f"{module_name(path)}.{name}" not in used:
                yield path, min(n.lineno for n in (node, *node.decorator_list)), name


def is_decorated(node: ast.stmt, names: tuple[str, ...]) -> bool:
    decorators = getattr(node, "decorator_list", ())
    return any(ast.unparse(getattr(d, "func", d)).endswith(names) for d in decorators)


def is_called_by_library(place: Place, tree: ast.Module) -> bool:
    path, line, name = place
    if name.startswith("__"):
        return True
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    # A module's own decorator may pass the function on to a library's.
    own = tuple(f.name for f in functions if any(is_decorated(n, _REGISTERING) for n in f.body))
    if any(is_decorated(f, _REGISTERING + own) for f in functions if f.name == name):
        return True
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.bases and node.lineno < line <= node.end_lineno:
            owner = getattr(importlib.import_module(module_name(path)), node.name)
            libraries = (base for base in owner.__mro__ if "gatekeeper" not in base.__module__)
            is_field = issubclass(owner, BaseModel) and name in owner.model_fields
            return is_field or any(hasattr(base, name) for base in libraries)
    return False


def main() -> int:
    trees = {p: ast.parse(p.read_text("utf-8")) for p in (ROOT / "gatekeeper").rglob("*.py")}
    suspects = sorted({*unmentioned(), *unimported(trees)})
    unused = [place for place in suspects if not is_called_by_library(place, trees[place[0]])]
    for path, line, name in unused:
        print(f"{path.relative_to(ROOT)}:{line}: the product never uses {name}")
    return bool(unused)


if __name__ == "__main__":
    sys.exit(main())

"""Loading the YAML that people write: requests, policies and site settings."""

import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import OptOut, Request, Source

T = TypeVar("T", bound=BaseModel)

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # once aliases are expanded
MAX_DEPTH = 30


class _Loader(yaml.SafeLoader):
    """Keeps `no`, `010`, `1:30` and dates as text, which YAML 1.1 would quietly convert."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012  (PyYAML's own registry)


for _tag, _pattern in {
    "null": r"~|null|",
    "bool": r"true|false|True|False",
    "int": r"-?(0|[1-9][0-9]{0,17})",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]*[1-9]",  # `1.10` stays text: it may be a code
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def load_yaml(path: Path | str, model: type[T]) -> T:
    """Read and validate one document. Every problem with its content is raised at once."""
    path = Path(path)
    document = _parse(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} holds no settings.", "Write one `key: value` a line.")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first, *more = (_problem(path, found, model) for found in error.errors())
        raise InputError(first.cause, first.fix, more=more) from None


def load_request(path: Path | str) -> Request:
    """Load a request, with the files that it names resolved against its own folder."""
    request = load_yaml(path, Request)
    folder = Path(path).absolute().parent
    changes: dict[str, Any] = {}
    for key in ("data", "opt_out"):
        if (place := getattr(request, key)) is not None:
            changes[key] = _placed(place, folder)
    changes["tables"] = {
        name: table.model_copy(
            update={
                "data": _placed(table.data, folder),
                "hierarchies": {c: _placed(way, folder) for c, way in table.hierarchies.items()},
            }
        )
        for name, table in request.tables.items()
    }
    if omop := request.omop:
        places = {key: _placed(value, folder) for key, value in omop if isinstance(value, Source)}
        changes["omop"] = omop.model_copy(update=places)
    if request.policy.lower().endswith((".yaml", ".yml")) or "/" in request.policy:
        changes["policy"] = str(folder / request.policy)
    return request.model_copy(update=changes)


def _placed(place: Source | OptOut, folder: Path) -> Source | OptOut:
    return place.model_copy(update={"path": str(folder / place.path)}) if place.path else place


def _parse(path: Path) -> object:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes.", "Name a YAML file.")
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        _check_tree(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        # The library's text quotes the line, and a data file may have been named by mistake.
        mark = error.problem_mark or error.context_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(
            f"{path} is not valid YAML{where}.",
            "Indent with spaces, and put 'quotes' around text that holds a colon or a sign.",
        ) from None
    except yaml.reader.ReaderError as error:
        if error.encoding != "unicode":
            raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
        raise InputError(
            f"{path} holds the control character U+{error.character:04X}, as character "
            f"{error.position + 1:,}.",
            "Remove it.",
        ) from None
    except RecursionError:
        raise _too_deep(path) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError):
        raise InputError(
            f"{path} has a value that does not fit its YAML tag.", "Remove tags such as !!int."
        ) from None


def _too_deep(path: Path) -> InputError:
    return InputError(
        f"{path} is nested deeper than {MAX_DEPTH} levels.",
        "Check its brackets and indentation, and that no alias holds itself.",
    )


def _check_tree(root: yaml.Node, path: Path) -> None:
    """Walk the document as its aliases expand, make every key text, and refuse repeated keys."""
    pending, visited = [(root, 0)], 0
    repeated: dict[int, Problem] = {}
    while pending:
        node, depth = pending.pop()
        visited += 1
        if depth > MAX_DEPTH:
            raise _too_deep(path)
        if visited > MAX_VALUES:
            raise InputError(
                f"{path} expands to over {MAX_VALUES:,} values.", "Write it without nested aliases."
            )
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                pending += [(key, depth + 1), (value, depth + 1)]
                if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":merge"):
                    continue
                key.tag = "tag:yaml.org,2002:str"
                if key.value in seen:
                    repeated[key.start_mark.line] = Problem(
                        cause=f"{path}, line {key.start_mark.line + 1}: "
                        f"`{key.value}` is given twice.",
                        fix="Keep one of them.",
                    )
                seen.add(key.value)
    InputError.raise_if_any(repeated[line] for line in sorted(repeated))


def _problem(path: Path, error: ErrorDetails, model: type[BaseModel]) -> Problem:
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in error["loc"])
    key = "".join(steps).removeprefix(".")
    if error["type"] == "missing":
        return Problem(cause=f"{path}: `{key}` is missing.", fix="Add it.")
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(error["loc"][-1]), _keys(model), n=1)
        fix = f"Did you mean `{close[0]}`?" if close else "Remove it."
        if close == [error["loc"][-1]]:
            fix = "It belongs elsewhere: check its indentation."
        return Problem(cause=f"{path}: `{key}` is not a known setting.", fix=fix)
    advice = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    if error["type"] == "model_type":
        advice = "It should hold `key: value` settings"
    return Problem(
        cause=f"{path}: `{key}` is not valid." if key else f"{path} is not valid.",
        fix=f"{advice[:1].upper()}{advice[1:].replace('valid tuple', 'list').rstrip('.')}.",
    )


def _keys(model: type[BaseModel]) -> list[str]:
    schema = model.model_json_schema()
    parts = (schema, *schema.get("$defs", {}).values())
    return [key for part in parts for key in part.get("properties", {})]

"""From a record to HTML, through the shipped templates and a hospital's overrides."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import (
    BaseLoader,
    ChoiceLoader,
    Environment,
    FileSystemLoader,
    PrefixLoader,
    StrictUndefined,
    TemplateError,
    meta,
)
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from gatekeeper import shipped
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.record import Record
from gatekeeper.core.request import NOT_STATED, Language
from gatekeeper.core.rules import RULES
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.report import page_content, plots
from gatekeeper.report.fonts import printable, shorten
from gatekeeper.report.forest import forest, kept_shares
from gatekeeper.report.language import Formats, translations

TEMPLATES = shipped.folder("templates")
SUFFIXES = (".html", ".css")
# An address or path where a page would load it. Rendering refuses those that this misses.
_OUTSIDE = re.compile(r"""(?:\bsrc\s*=|\burl\(|@import)\s*+["']?+(?!data:|fonts/|url\(|\{\{|#)""")
_WORDS = ("title", "measure", "met", "failed", "advice")
_MEND = "Correct the template, or remove it to use the shipped one."


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # Pydantic's own methods can read files, so a template sees a record's fields only.
        if isinstance(obj, BaseModel):
            return attr in type(obj).model_fields
        return super().is_safe_attribute(obj, attr, value)


class _Overrides(FileSystemLoader):
    """A hospital's `words.html` may be older than some words, which the shipped one then gives."""

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Any]:
        source, path, is_current = super().get_source(environment, template)
        if template == "words.html":
            source += '{% import "shipped/words.html" as _ours %}' + "".join(
                f"{{% set {name} = filled_in({name} | default(none), _ours.{name}) %}}"
                for name in re.findall(r"{% set (\w+)", (TEMPLATES / template).read_text("utf-8"))
            )
        return source, path, is_current


def _filled_in(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _filled_in(theirs.get(key), word) for key, word in ours.items()}
    return ours if theirs is None else theirs


@cache
def environment(language: Language, overrides: Path | None = None) -> _Sandbox:
    ours = FileSystemLoader(TEMPLATES)
    loaders: list[BaseLoader] = [_Overrides(overrides, "utf-8-sig")] if overrides else []
    sandbox = _Sandbox(
        loader=ChoiceLoader([PrefixLoader({"shipped": ours}), *loaders, ours]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.i18n"],
    )
    sandbox.policies["ext.i18n.trimmed"] = True
    sandbox.install_gettext_translations(translations(language), newstyle=True)  # type: ignore[attr-defined]
    formats = Formats(language)
    sandbox.filters.update(
        number=formats.number,
        percent=formats.percent,
        exact=formats.exact,
        brief=formats.brief,
        day=formats.day,
        moment=formats.moment,
        shorten=shorten,
    )
    sandbox.globals.update(
        readings=partial(page_content.readings, formats=formats),
        distribution=partial(plots.distribution, formats=formats),
        forest=partial(forest, formats=formats),
        kept_shares=kept_shares,
        advice_for=page_content.advice_for,
        plotted=page_content.plotted,
        rule_bar=plots.rule_bar,
        effect_bars=plots.effect_bars,
        correlation_dots=plots.correlation_dots,
        reach_of=plots.reach_of,
        signed_bar=plots.signed_bar,
        component_map=plots.component_map,
        heatmap=plots.heatmap,
        most_categories=plots.MOST_CATEGORIES,
        released_roles=RELEASED_ROLES,
        all_rules=RULES,
        not_stated=NOT_STATED,
        rule_words={
            rule.name: {key: translations(language).gettext(getattr(rule, key)) for key in _WORDS}
            for rule in RULES
        },
        filled_in=_filled_in,
    )
    return sandbox


def html(record: Record, overrides: Path | None = None, logo: str | None = None) -> str:
    """The whole report. `logo` is a data URL."""
    return fill(
        "report.html",
        record.language,
        overrides,
        record=record,
        logo=logo,
        subject=page_content.subject(record),
        candidates=page_content.in_order(record),
        misses=page_content.misses(record),
    )


def fill(template: str, language: Language, overrides: Path | None, /, **values: object) -> str:
    try:
        page = environment(language, overrides).get_template(template).render(**values)
    except TemplateError as error:
        if overrides is None:
            raise
        raise InputError(f"A template in {overrides} cannot be used: {error}.", _MEND) from error
    return printable(page)


def override_problems(overrides: Path) -> list[Problem]:
    """What can be told of a hospital's templates without a record to render."""
    sandbox = environment("en", overrides)
    ours, found = _sources(TEMPLATES), []
    known = set().union(
        *(
            meta.find_undeclared_variables(sandbox.parse(p.read_text("utf-8")))
            for p in ours.values()
        )
    )
    theirs = _sources(overrides)
    used = set(ours)
    for name, path in theirs.items():
        try:
            source = path.read_text("utf-8-sig")
            tree = sandbox.parse(source)
            unknown = meta.find_undeclared_variables(tree) - known
        except UnicodeDecodeError:
            found.append(Problem(cause=f"{path} is not UTF-8.", fix="Save it as UTF-8."))
            continue
        except (TemplateError, OSError) as error:
            where = f", line {error.lineno}," if hasattr(error, "lineno") else ""
            found.append(Problem(cause=f"{path}{where} cannot be used: {error}", fix=_MEND))
            continue
        if _OUTSIDE.search(source):
            cause = f"{path} refers to a file or address, which a report never loads."
            found.append(Problem(cause=cause, fix="Remove that, or embed it as a data URL."))
        included = {other for other in meta.find_referenced_templates(tree) if other}
        used |= included
        unknown |= {n for n in included if n.removeprefix("shipped/") not in ours | theirs}
        if unknown:
            cause = f"{name} in {overrides} uses the unknown {', '.join(sorted(unknown))}."
            found.append(Problem(cause=cause, fix=_MEND))
    return found + [
        Problem(
            cause=f"{theirs[name]} replaces no shipped template, so it would be ignored.",
            fix=f"Give it one of these names: {', '.join(ours)}.",
        )
        for name in theirs
        if name not in used
    ]


def _sources(folder: Path) -> dict[str, Path]:
    paths = (p for p in sorted(folder.rglob("[!.]*")) if p.suffix in SUFFIXES)
    return {path.relative_to(folder).as_posix(): path for path in paths}

"""From a record to HTML, through the shipped templates and a hospital's letterhead and CSS."""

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
    TemplateNotFound,
)
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from gatekeeper import shipped
from gatekeeper.core.errors import InputError
from gatekeeper.core.guidance import Guidance
from gatekeeper.core.record import Record
from gatekeeper.core.request import NOT_STATED, Language
from gatekeeper.core.rules import RULES
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.core.usefulness import TABLE_ONE_COLUMNS, TABLE_ONE_LEVELS
from gatekeeper.report import page_content, plots
from gatekeeper.report.fonts import printable, shorten
from gatekeeper.report.forest import forest, kept_shares
from gatekeeper.report.language import Formats, translations

TEMPLATES = shipped.folder("templates")
# All that a hospital may replace. Its copy of any other template would go stale, and then print
# false sentences under the seal.
REPLACEABLE = ("letterhead.html", "custom.css")
_WORDS = ("title", "measure", "met", "failed", "advice")
_INHERITED = frozenset(dir(BaseModel))
MEND = "Correct the template, or remove it to use the shipped one."


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # Pydantic's own methods can read files, so a template sees a record's own values only.
        if isinstance(obj, BaseModel):
            own = isinstance(getattr(type(obj), attr, None), property) and attr not in _INHERITED
            return own or attr in type(obj).model_fields
        return super().is_safe_attribute(obj, attr, value)


class _Overrides(FileSystemLoader):
    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Any]:
        if template not in REPLACEABLE:
            raise TemplateNotFound(template)
        return super().get_source(environment, template)


@cache
def environment(
    language: Language, overrides: Path | None = None, *, on_paper: bool = True
) -> _Sandbox:
    """The templates in one language. White space is kept, so no two sentences can run together."""
    ours = FileSystemLoader(TEMPLATES)
    loaders: list[BaseLoader] = [_Overrides(overrides, "utf-8-sig")] if overrides else []
    sandbox = _Sandbox(
        loader=ChoiceLoader([PrefixLoader({"shipped": ours}), *loaders, ours]),
        autoescape=True,
        undefined=StrictUndefined,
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
        on_paper=on_paper,
        readings=partial(page_content.readings, formats=formats),
        distribution=partial(plots.distribution, formats=formats),
        forest=partial(forest, formats=formats),
        kept_shares=kept_shares,
        guidance_for=Guidance.of,
        advice_for=page_content.advice_for,
        briefly_trained=page_content.briefly_trained,
        briefly_drawn=page_content.briefly_drawn,
        plotted=page_content.plotted,
        rule_bar=plots.rule_bar,
        effect_bars=plots.effect_bars,
        correlation_dots=plots.correlation_dots,
        reach_of=plots.reach_of,
        signed_bar=plots.signed_bar,
        component_map=plots.component_map,
        heatmap=plots.heatmap,
        worded=page_content.worded,
        titled=page_content.titled,
        most_categories=plots.MOST_CATEGORIES,
        table_one_size=(TABLE_ONE_COLUMNS, TABLE_ONE_LEVELS),
        released_roles=RELEASED_ROLES,
        all_rules=RULES,
        not_stated=NOT_STATED,
        rule_words={
            rule.name: {key: translations(language).gettext(getattr(rule, key)) for key in _WORDS}
            for rule in RULES
        },
    )
    return sandbox


def html(record: Record, overrides: Path | None = None, logo: str | None = None) -> str:
    """The whole report. `logo` is a data URL."""
    return fill("report.html", record.language, overrides, logo=logo, **about(record))


def about(record: Record) -> dict[str, object]:
    """Return the values from which `report.html` works out all others."""
    return {
        "record": record,
        "subject": page_content.subject(record),
        "candidates": page_content.in_order(record),
        "misses": page_content.misses(record),
    }


def fill(template: str, language: Language, overrides: Path | None, /, **values: object) -> str:
    try:
        page = environment(language, overrides).get_template(template).render(**values)
    except TemplateError as error:
        if overrides is None:
            raise
        raise InputError(f"A template in {overrides} cannot be used: {error}.", MEND) from error
    return printable(page)

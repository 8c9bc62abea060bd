"""A hospital's logo, letterhead and CSS. Its name comes from the record."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

from jinja2 import TemplateError, meta, nodes

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.report.pages import MEND, REPLACEABLE, TEMPLATES, environment

LOGO_PIXELS = (1600, 480)  # finer than 600 dpi at the size that it is printed
# An address or path where a page would load it. Rendering refuses those that this misses.
_OUTSIDE = re.compile(r"""(?:\bsrc\s*=|\burl\(|@import)\s*+["']?+(?!data:|fonts/|url\(|\{\{|#)""")


@dataclass(frozen=True)
class Branding:
    logo: Path | None = None
    templates: Path | None = None


def problems(branding: Branding) -> list[Problem]:
    """Return what would stop the report, so that it is found before any training."""
    found: list[Problem] = []
    if branding.logo:
        try:
            logo_url(branding.logo)
        except InputError as error:
            found += error.problems
    if branding.templates and not branding.templates.is_dir():
        cause = f"The templates folder {branding.templates} does not exist."
        found.append(Problem(cause=cause, fix="Correct its path in the site's settings."))
    elif branding.templates:
        for path in filter(Path.exists, map(branding.templates.joinpath, REPLACEABLE)):
            found += _template_problems(path)
    return found


def warnings(branding: Branding) -> Iterator[Problem]:
    """Name the files in the hospital's templates folder that the report ignores."""
    folder = branding.templates
    paths = sorted(folder.rglob("[!.]*")) if folder else []
    names = [p.relative_to(folder or "").as_posix() for p in paths if p.suffix in (".html", ".css")]
    if ignored := [name for name in names if name not in REPLACEABLE]:
        yield Problem(
            cause=f"These templates in {folder} are ignored: {', '.join(ignored)}.",
            fix=f"Only {' and '.join(REPLACEABLE)} can be replaced. Move the hospital's look "
            "into those, and delete the others.",
        )


def _template_problems(path: Path) -> Iterator[Problem]:
    parse = environment("en").parse
    try:
        source = path.read_text("utf-8-sig")
        tree = parse(source)
        used = meta.find_undeclared_variables(tree)
    except UnicodeDecodeError:
        yield Problem(cause=f"{path} is not UTF-8.", fix="Save it as UTF-8.")
        return
    except (TemplateError, OSError) as error:
        where = f", line {error.lineno}," if hasattr(error, "lineno") else ""
        yield Problem(cause=f"{path}{where} cannot be used: {error}", fix=MEND)
        return
    if _OUTSIDE.search(source):
        cause = f"{path} refers to a file or address, which a report never loads."
        yield Problem(cause=cause, fix="Remove that, or embed it as a data URL.")
    report = parse((TEMPLATES / "report.html").read_text("utf-8"))
    unknown = used - {"logo"} - {name.name for name in report.find_all(nodes.Name)}
    included = filter(None, meta.find_referenced_templates(tree))
    unknown |= {n for n in included if not (TEMPLATES / n.removeprefix("shipped/")).is_file()}
    if unknown:
        yield Problem(cause=f"{path} uses the unknown {', '.join(sorted(unknown))}.", fix=MEND)


def logo_url(path: Path) -> str:
    """The logo as a data URL, in a form that PDF/A allows."""
    try:
        kind, content = (
            ("svg+xml", _svg(path)) if path.suffix.lower() == ".svg" else ("png", _png(path))
        )
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(
            f"The logo {path} is missing or is not an image.",
            "Give the path of a PNG, JPEG or SVG file in the site's settings.",
        ) from error
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _svg(path: Path) -> bytes:
    content = path.read_bytes()
    for element in ElementTree.fromstring(content).iter():
        links = [link for name, link in element.attrib.items() if name.endswith("href")]
        if not all(link.startswith(("#", "data:")) for link in links):
            raise InputError(
                f"The logo {path} refers to another file or address, which a report never loads.",
                "Embed its images, or export it as PNG.",
            )
    return content


def _png(path: Path) -> bytes:
    """A print shop's logo is often CMYK, which an sRGB PDF/A must not hold."""
    from PIL import Image, ImageOps

    with Image.open(path) as source:
        image = ImageOps.exif_transpose(source).convert("RGBA")
    image.thumbnail(LOGO_PIXELS)
    content = BytesIO()
    image.save(content, "PNG", icc_profile=None)
    return content.getvalue()

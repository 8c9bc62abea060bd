"""A hospital's logo and template overrides. Its name comes from the record."""

from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

from gatekeeper.core.errors import InputError, Problem

LOGO_PIXELS = (1600, 480)  # finer than 600 dpi at the size that it is printed


@dataclass(frozen=True)
class Branding:
    logo: Path | None = None
    templates: Path | None = None


def problems(branding: Branding) -> list[Problem]:
    """What would stop the report, found before any training."""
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
        from gatekeeper.report.pages import override_problems

        found += override_problems(branding.templates)
    return found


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

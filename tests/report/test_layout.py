"""Where the words of a rendered report really stand, as Poppler reads them."""

import shutil
import subprocess
from functools import partial
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pytest
from pyhanko.pdf_utils.reader import PdfFileReader

from gatekeeper.core.shareable import cut
from gatekeeper.report.pdf import render
from tests.report import specimens

pytestmark = pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
MARGIN = 45  # points; nothing is printed closer to the paper's side
CASES = {
    "100 columns": partial(specimens.wordy, columns=100, language="de"),
    "shareable": lambda: cut(specimens.wordy()),
    "refusal": partial(specimens.troubled, language="de"),
    "wordy refusal": partial(specimens.wordy, "refused", language="de"),
}


def pages_of(pdf):
    xhtml = subprocess.check_output(["pdftotext", "-bbox", "-", "-"], input=pdf)
    for page in ElementTree.fromstring(xhtml).iterfind(".//{*}page"):
        boxes = [[float(w.get(side)) for side in ("xMin", "yMin", "xMax", "yMax")] for w in page]
        yield [word.text for word in page], np.array(boxes), float(page.get("width"))


@pytest.mark.parametrize("case", CASES)
def test_no_word_leaves_the_page_or_covers_another(case):
    pdf = render(CASES[case]())
    # Every page would refer to each such object, and checking a signature walks all those paths.
    assert not PdfFileReader(BytesIO(pdf)).root["/Pages"]["/Kids"][0]["/Resources"]["/XObject"]
    pages = list(pages_of(pdf))
    for number, (words, boxes, width) in enumerate(pages, 1):
        left, top, right, bottom = boxes.T
        outside = (left < MARGIN) | (right > width - MARGIN)
        assert not [words[i] for i in np.flatnonzero(outside)], f"page {number}"
        across = np.minimum.outer(right, right) - np.maximum.outer(left, left)
        down = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
        # A word's box is taller than its letters, so neighbouring lines share a little.
        covered = np.triu((across > 0.5) & (down > 0.35 * (bottom - top)), 1)
        assert not [(words[a], words[b]) for a, b in np.argwhere(covered)], f"page {number}"
    assert {"Contents", "Inhalt"} & set(pages[1][0]), "the decision takes exactly one page"

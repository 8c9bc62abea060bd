"""Several spellings of one label, and several labels in one cell."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from gatekeeper.core.kinds import Labels, Options
from gatekeeper.formats.reading.cells import Cells
from gatekeeper.formats.reading.labels import TRUTH

_MOST_LABELS = 5000  # more are names or ids, whose spelling does not matter
_MOST_OPTIONS = 60
_SEXES = ("m", "f", "w", "d")


def folded(label: str) -> str:
    """Without letter case, letter width, doubled spaces or a final point."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".。") or label


def twins(cells: Cells, present: np.ndarray) -> tuple[list[list[str]], list[list[str]]]:
    """Groups of spellings, the commonest first: those of one label, and those that may be two.

    Case can carry meaning in a very short label, as in the genotypes `Aa` and `aa`.
    """
    if present.sum() > _MOST_LABELS:
        return [], []
    rows: Counter[str] = Counter()
    for text, count in zip(cells.listed(present), cells.counts[present], strict=True):
        rows[unicodedata.normalize("NFC", text)] += count
    groups = defaultdict(list)
    for text in sorted(rows, key=lambda text: (-rows[text], len(text.encode()), text)):
        groups[folded(text)].append(text)
    same, unclear = [], []
    for key, group in groups.items():
        cases = {unicodedata.normalize("NFKC", text).rstrip(".") for text in group}
        if len(key) <= 2 and len(cases) > 1 and key not in (*TRUTH, *_SEXES):
            unclear.append(group)
        elif len(group) > 1:
            same.append(group)
    return same, unclear


def as_spelled(cells: Cells, spelled: Iterable[str], *, yes_or_no: bool) -> Cells:
    """Each cell that means one of these labels, spelled as that."""

    def meaning(label: str) -> object:
        return TRUTH.get(folded(label), folded(label)) if yes_or_no else folded(label)

    labels = list(spelled)
    if not labels:
        return cells
    right = {meaning(label): label for label in reversed(labels)}
    texts = cells.texts.to_pylist()
    meant = [text if text in labels else right.get(meaning(text), text) for text in texts]
    return cells.respelled(np.full(len(texts), True), meant)


def recognise_twins(cells: Cells, present: np.ndarray) -> Labels | None:
    same, _ = twins(cells, present)
    return Labels(spelled=tuple(sorted(group[0] for group in same))) if same else None


def recognise_options(cells: Cells, present: np.ndarray) -> Options | None:
    """Options recur in more combinations than there are options, which `Yes, often` does not."""
    for mark in ";|,+/":
        several = cells.matches(rf"(?s).+[{mark}].+") & present
        if several.sum() < 3 or not 0.05 <= cells.share(several, present) < 1:
            continue
        texts = cells.listed(present)[:_MOST_LABELS]
        sample = cells.listed(several)[:200]
        spacings = (f" {mark} ", f"{mark} ", mark)
        kind = Options(separator=next(s for s in spacings if _mostly(s, sample)))
        combinations = {kind.ticks(text) for text in texts}
        uses = Counter(tick for ticks in combinations for tick in ticks)
        usual = [count for _, count in uses.most_common(_MOST_OPTIONS) if count > 1]
        alone = sum(len(ticks) == 1 and uses[min(ticks)] > 1 for ticks in combinations)
        if alone >= 2 and len(combinations) > 1.3 * len(uses) and sum(usual) >= 0.9 * uses.total():
            return kind
    return None


def may_be_ticks(cells: Cells, stated: np.ndarray) -> bool:
    """Whether cells like `1,3` can be two ticked options, which also occur first or alone."""
    typed = stated & ~cells.exact
    pairs = cells.matches(r"\d\d?,\d\d?") & typed
    if not pairs.any() or not cells.matches(r"\d\d?(,\d\d?)*")[typed].all():
        return False
    ticks = [text.split(",") for text in cells.listed(pairs)]
    seconds = {second for _, second in ticks}
    firsts = {text.split(",")[0] for text in cells.listed(stated)}
    distinct = all(first != second for first, second in ticks)
    return distinct and len(seconds) > 1 and 2 * len(seconds & firsts) >= len(seconds)


def in_order(cells: Cells, present: np.ndarray, kind: Options) -> Cells:
    return cells.respelled(present, [kind.cell(kind.ticks(t)) or t for t in cells.listed(present)])


def _mostly(spacing: str, texts: list[str]) -> bool:
    return 2 * sum(spacing in text for text in texts) > len(texts)

"""What to tell someone whose file did not pass a rule: by how much, why, and what to try."""

from gatekeeper.core.gate import Outcome
from gatekeeper.core.measurement import Finding

# By rule: what was measured, and how its figures are written.
_MEASURES = {
    "membership": ("An attacker tells training patients from others with an AUC of {}", "{:.3f}"),
    "top_ranked": (
        "A training patient is {} times as likely as another to be among the most exposed",
        "{:.1f}",
    ),
    "outliers": (
        "An unusual training patient is {} times as likely as another to be exposed",
        "{:.1f}",
    ),
    "copies": ("Beyond chance, {} of patients have an exact or near copy in the file", "{:.2%}"),
    "singling_out": ("Training patients are singled out more often than others, by {}", "{:.1%}"),
    "linkability": ("Training patients are linked more often than others, by {}", "{:.1%}"),
    "inference": ("Training patients' values are guessed more often than others', by {}", "{:.1%}"),
    "rare_values": ("Cells with an identifier, a rare label or a rare extreme: {}", "{:,.0f}"),
    "lift_kept": ("A model trained on the file keeps {} of the real data's lift", "{:.0%}"),
    "column_shapes": ("The columns' distributions agree with the real ones to {}", "{:.3f}"),
}

_REGULARISE = "a more strongly regularised or a differentially private model"
_REMEDIES = {
    "membership": f"Coarsen or drop the most detailed columns, or use {_REGULARISE}.",
    "top_ranked": f"Some patients are memorised. Use {_REGULARISE}.",
    "outliers": "Coarsen the columns in which patients stand out, or raise the smallest cell size.",
    "copies": (
        "Use a model that does not reuse or perturb real rows. Do not just delete the copies: "
        "the holes that they leave also show who was there."
    ),
    "singling_out": f"Round or band exact numbers and dates, or use {_REGULARISE}.",
    "linkability": f"Release fewer or coarser columns, or use {_REGULARISE}.",
    "inference": f"Coarsen or drop the column that is guessed, or use {_REGULARISE}.",
    "rare_values": "Drop columns that hold identifiers, pool rare labels and top-code extremes.",
    "lift_kept": "Try a higher effort, a larger privacy budget, or fewer columns.",
    "column_shapes": "Try a higher effort, or simplify the columns that are reproduced worst.",
}


def advise(outcome: Outcome, finding: Finding | None) -> str:
    """A few sentences for the command line. Empty for a rule that passed."""
    if outcome.verdict == "pass":
        return ""
    if finding is None or finding.status != "measured":
        reason = f": {finding.reason.rstrip('.')}" if finding and finding.reason else ""
        return f"This rule was not measured{reason}. What is not measured cannot pass."
    sentences = [_size(outcome, finding)]
    if finding.drivers:
        sentences.append(f"Driven by: {', '.join(finding.drivers)}.")
    if outcome.verdict == "inconclusive":
        sentences.append(
            f"About {outcome.patients_needed:,} patients would settle it."
            if outcome.patients_needed
            else "That is too close to the limit for more patients to settle it."
        )
    sentences.append(_REMEDIES[outcome.rule])
    return " ".join(sentences)


def _size(outcome: Outcome, finding: Finding) -> str:
    assert finding.value is not None
    sentence, pattern = _MEASURES[outcome.rule]
    figure = pattern.format
    measured = sentence.format(figure(finding.value))
    if finding.lower != finding.upper:
        measured += f" (between {figure(finding.lower)} and {figure(finding.upper)})"
    side, bar = ("below", "floor") if outcome.test == "floor" else ("above", "limit")
    limit = f"the {bar} of {figure(outcome.limit)}"
    if outcome.verdict == "inconclusive":
        return f"{measured}, which could be on either side of {limit}."
    return f"{measured}, which is {figure(abs(finding.value - outcome.limit))} {side} {limit}."

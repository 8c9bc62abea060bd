from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="copies",
    kind="privacy",
    test="tripwire",
    title=_("Copies of patients"),
    measure=_(
        "Share of patients with an exact or near copy in the file, beyond how often real patients "
        "match each other."
    ),
    met=_("Patients’ records were not found in the file more often than chance explains."),
    failed=_("Some patients’ records are in the file, unchanged or lightly disguised."),
    advice=_(
        "Use a model that generalises more. Deleting the copied rows is no cure, as the gaps give "
        "patients away too."
    ),
    unit="share",
    legal_risk="singling_out",
)

from gatekeeper.core.rules.rule import Rule, _

RULE = Rule(
    name="singling_out",
    kind="privacy",
    test="ceiling",
    title=_("Singling out a patient"),
    measure=_(
        "Success of descriptions drawn from the file at isolating one member, minus that on non-"
        "members."
    ),
    met=_(
        "The file gives little or no help in finding a description that fits one patient and no "
        "other."
    ),
    failed=_("The file helps to find descriptions that fit one patient and no other."),
    advice=_("Coarsen exact values: ages into bands, dates into months, codes into groups."),
    legal_risk="singling_out",
)

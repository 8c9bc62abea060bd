from gatekeeper.core.rules.rule import Rule, _

RULE = Rule(
    name="top_ranked",
    kind="privacy",
    test="tripwire",
    title=_("The most exposed patients"),
    measure=_(
        "How many times likelier a member is than a non-member to be among the attacks’ surest "
        "guesses."
    ),
    met=_("There is no clear sign that a few patients are exposed behind a harmless average."),
    failed=_("Some patients can be recognised with confidence, whatever the average says."),
    advice=_(
        "The model has memorised some patients. Allow more refits, or coarsen the most detailed "
        "columns."
    ),
    unit="ratio",
    ideal=1,
    meaningful=(1, 100),
    legal_risk="inference",
)

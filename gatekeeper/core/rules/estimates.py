from gatekeeper.core.rules.rule import Rule, _

RULE = Rule(
    name="estimates",
    kind="usefulness",
    test="ceiling",
    title=_("Declared estimates agree"),
    measure=_(
        "Largest distance of an exposure’s estimate from the real one, in real standard errors. "
        "The adjustments, and the exposure without them, count a third."
    ),
    met=_("Each declared analysis gives on the file about the answer that the real rows give."),
    failed=_("A declared analysis would give another answer on the file than on the real rows."),
    advice=_(
        "Run at a higher effort, ask for more rows, join small groups, or declare fewer "
        "analyses and adjustments."
    ),
    meaningful=(0, 4),
    default_limit=1,
    asked_for=lambda request: bool(request.analyses),
)

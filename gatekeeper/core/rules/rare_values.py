from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="rare_values",
    kind="privacy",
    test="ceiling",
    title=_("Rare or identifying values"),
    measure=_(
        "Count of source identifiers, and of categories and extremes that too few patients hold."
    ),
    met=_("No identifier, rare category or extreme value in the file points to a patient."),
    failed=_("The file holds values that belong to only a few patients."),
    advice=_("Mark columns that hold identifiers as such, and group rare codes."),
    unit="count",
    legal_risk="singling_out",
)

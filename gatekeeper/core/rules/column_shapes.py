from gatekeeper.core.rules.rule import Rule, _

RULE = Rule(
    name="column_shapes",
    kind="usefulness",
    test="floor",
    title=_("Likeness of the columns"),
    measure=_("Mean agreement of each column’s distribution with the real one, from 0 to 1."),
    met=_("Column by column, the file describes a population much like the real patients."),
    failed=_("The file would give a misleading picture of these patients."),
    advice=_("Run at a higher effort, check the columns’ types, and group codes with many values."),
    ideal=1,
    meaningful=(0, 1),
)

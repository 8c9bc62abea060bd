from gatekeeper.core.rules.remedies import RAISE_EPSILON, TRAIN_LONGER
from gatekeeper.core.rules.rule import Rule
from gatekeeper.core.rules.words import _

RULE = Rule(
    name="column_shapes",
    kind="usefulness",
    test="floor",
    title=_("Likeness of the columns"),
    measure=_("Mean agreement of each column’s distribution with the real one, from 0 to 1."),
    met=_("Column by column, the file describes a population much like the real patients."),
    failed=_("The file would give a misleading picture of these patients."),
    advice=_("Check the columns’ types, and group codes with many values."),
    remedies=(TRAIN_LONGER, RAISE_EPSILON),
    ideal=1,
    meaningful=(0, 1),
)

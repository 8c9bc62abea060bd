"""The kinds of analysis. A new one takes a module and an entry here."""

from gatekeeper.analyses.kinds import cox, glm, kaplan_meier
from gatekeeper.analyses.protocol import Kind

KINDS = {
    "linear": Kind("number", glm.linear, takes=("offset",)),
    "logistic": Kind("event", glm.logistic, takes=("offset",), ratio=True),
    "poisson": Kind("count", glm.poisson, takes=("offset",), ratio=True),
    "cox": Kind("time to event", cox.fit, takes=("offset", "strata"), ratio=True),
    "km": Kind("time to event", curve=kaplan_meier.plan),
}

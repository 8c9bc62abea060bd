"""What the record says a differentially private candidate took as public knowledge."""

from gatekeeper.cohort.rules import describe
from gatekeeper.core.clinical_rules import form_of
from gatekeeper.core.record import CohortFacts, PublicFacts
from gatekeeper.core.request import Request
from gatekeeper.core.schema import RELEASED_ROLES


def with_public_facts(cohort: CohortFacts, request: Request) -> CohortFacts:
    """Such a candidate keeps only the rules marked public, so only those are stated."""
    released = {name: c for name, c in request.columns.items() if c.role in RELEASED_ROLES}
    declared = {name: column.public for name, column in released.items()}
    confirmed = [rule for rule in request.rules if rule.public]
    facts = PublicFacts(
        labels=tuple(name for name, d in declared.items() if d.categories is not None),
        ranges=tuple(name for name, d in declared.items() if (d.low, d.high) != (None, None)),
        decimals=tuple(name for name, d in declared.items() if d.decimals is not None),
        kinds=tuple(name for name, column in released.items() if column.kind),
        row_count=request.output.rows is not None,
        unconfirmed_rules=len(request.rules) - len(confirmed),
    )
    rules, forms = tuple(map(describe, confirmed)), tuple(map(form_of, confirmed))
    return cohort.model_copy(
        update={"public_facts": facts, "clinical_rules": rules, "rule_forms": forms}
    )

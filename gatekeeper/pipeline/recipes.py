"""Which candidates a run makes, from the catalogue of generators and the policy."""

from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.execution.options import Options
from gatekeeper.execution.tasks import Recipe
from gatekeeper.generators.catalogue import CATALOGUE


def first_recipes(policy: Policy, options: Options, rows: int | None) -> list[Recipe]:
    """One recipe a model, and for a DP model one for each ε of the policy."""
    dp = policy.differential_privacy
    epsilons = sorted(set(dp.epsilons))
    recipes = []
    for model in _models(policy, options):
        generator = CATALOGUE[model]
        for epsilon in epsilons if generator.differentially_private else [None]:
            budget = epsilon and PrivacyBudget(
                epsilon=epsilon, delta=dp.delta, rows_per_patient=dp.rows_per_patient
            )
            recipes.append(
                Recipe(
                    name=f"{model}-eps{epsilon:.12g}" if budget and len(epsilons) > 1 else model,
                    model=model,
                    title=generator.title,
                    in_study=generator.in_study,
                    module=generator.module,
                    effort=options.effort,
                    budget=budget or None,
                    rows=rows,
                    device=options.device if generator.neural else "cpu",
                )
            )
    return recipes


def next_rung(recipe: Recipe) -> Recipe | None:
    """The same model with stronger regularisation, if it has any to give."""
    rung = recipe.rung + 1
    if rung > _rungs(recipe):
        return None
    return recipe.model_copy(update={"name": f"{recipe.model}-refit{rung}", "rung": rung})


def shared_alpha(recipes: list[Recipe], policy: Policy) -> float:
    """Bonferroni: 5% divided among every candidate that the run may try, fixed before it starts."""
    if policy.differential_privacy.required:  # no other candidate can be released
        recipes = [recipe for recipe in recipes if recipe.budget] or recipes
    return 0.05 / (len(recipes) + min(policy.refits, sum(map(_rungs, recipes))))


def expected_seconds(recipe: Recipe, rows: int, columns: int) -> float:
    if recipe.received:
        return 0
    return CATALOGUE[recipe.model].expected_seconds(rows, columns, recipe.effort)


def _rungs(recipe: Recipe) -> int:
    return 0 if recipe.received or recipe.budget else CATALOGUE[recipe.model].rungs


def _models(policy: Policy, options: Options) -> list[str]:
    private = [name for name, entry in CATALOGUE.items() if entry.differentially_private]
    required = policy.differential_privacy.required
    if options.models is None:
        if not required:
            return [name for name, entry in CATALOGUE.items() if entry.by_default]
        return list(CATALOGUE) if policy.differential_privacy.compare_with_others else private
    unknown = [name for name in options.models if name not in CATALOGUE]
    if unknown or not options.models:
        raise InputError(
            f"There is no model called {', '.join(unknown)}." if unknown else "No model was named.",
            f"Choose from {', '.join(CATALOGUE)}.",
        )
    if required and not set(options.models) & set(private):
        raise InputError(
            f"The policy {policy.name} releases only differentially private models.",
            f"Name at least one of {', '.join(private)}.",
        )
    return [name for name in CATALOGUE if name in options.models]

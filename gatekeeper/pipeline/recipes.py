"""Which candidates a run makes, from the catalogue of generators and the policy."""

import re
from collections.abc import Callable

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core import pooling
from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.core.power import holdout_reach, membership_reach, rounds_needed
from gatekeeper.core.record import Candidate, CohortFacts, EarlierRelease, History, PrivacyBudget
from gatekeeper.core.schema import LABEL_TYPES, RELEASED_ROLES
from gatekeeper.core.shareable import about
from gatekeeper.execution.options import Options
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.steering import most_figures

MOST_REHEARSED = 6  # candidates in one run
_LOWER_EFFORT = {"quick": "quick", "standard": "quick", "full": "standard"}
# A file that is large enough to compare models by: its rows in all tables, and its least patients.
_RACED_ROWS, _RACED_PATIENTS = 50_000, 5_000
_OWN_MODEL = "boosted"
# One step to fewer rows keeps at most this share of them, and at least one in so many.
_LEAST_CUT, _MOST_CUT = 0.8, 10
_FEWEST_ROWS = 100
# Of the evidence on membership, about the share that a step of regularisation leaves.
_LEFT_BY_A_STEP = 0.7
_FEWEST_FIGURES = 10
# What a model tells about its members by itself, in figures for each column of labels and of
# numbers. It grows slowly with the members, from this many.
_A_LABEL, _A_NUMBER, _MEASURED_AT = 2.5, 5, 1700
_BY_STEP = (1, 0.4)  # of that, what it still tells beside many figures, by step of the ladder
_WORTH_A_STEP = 0.2  # of the figures for all pairs of columns
_LUCK = 1.25  # times a bound's reach is left between the expected AUC and the limit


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
                    effort=options.effort,
                    budget=budget or None,
                    rows=rows,
                    device=options.device if generator.neural else "cpu",
                )
            )
    return recipes


def without_guarantee(recipes: list[Recipe], policy: Policy) -> list[Recipe]:
    """The event model adds no noise. So a private model still competes, but claims no ε."""
    if policy.differential_privacy.required:
        raise InputError(
            f"The policy {policy.name} requires differential privacy, which is not supported for "
            "visits or linked tables: no ε would cover a patient's history.",
            "Choose another policy, or remove `time` and `tables` from the request.",
        )
    return [r.model_copy(update={"budget": None, "unclaimed_budget": r.budget}) for r in recipes]


def figures_afforded(
    cohort: CohortFacts, history: History, policy: Policy, alpha: float, declared: int, step: int
) -> int:
    """Return how many real figures a file may meet, beside the patients' earlier releases.

    Half of what the policy still allows is left for later files, unless the columns' pairs need it.
    """
    limit = policy.privacy.membership.limit
    bounds = [release.membership_upper or limit for release in history.releases]
    headroom = pooling.headroom(limit, pooling.worst_group(history, bounds))
    rehearsed = membership_reach(
        cohort.patients, rounds_needed(cohort.patients, policy, alpha), alpha
    )
    # A large cohort gives up a few figures, so that its file can pass without rehearsals.
    on_holdout = holdout_reach(cohort.patients, alpha)
    reach = on_holdout if on_holdout < (headroom - 0.5) / 4 else rehearsed
    by_model = sum(_A_LABEL if type in LABEL_TYPES else _A_NUMBER for type in _types(cohort))
    by_model = round(_BY_STEP[step] * by_model * (cohort.train_patients / _MEASURED_AT) ** 0.3)
    spent = by_model + 2 * declared  # the file repeats an estimate, and the report prints it
    all_, half = (
        pooling.figures_for(bound - _LUCK * reach, cohort.train_patients) - spent
        for bound in (headroom, pooling.scaled(headroom, 0.5))
    )
    return max(half, min(_for_all_pairs(cohort), all_))


def steered(
    recipe: Recipe, cohort: CohortFacts, afforded: Callable[[int], int], policy: Policy
) -> Recipe:
    """Give a recipe the whole cohort's size, and real figures. A private model reads neither.

    Where that affords clearly more pairs of columns, our own model starts a step up the ladder.
    Those figures give truer estimates than the detail that they cost.
    """
    if recipe.received or recipe.budget:
        return recipe
    # Rounded, since the exact sizes of two releases could be subtracted.
    rows = recipe.rows or about(cohort.rows, policy.privacy.smallest_cell.limit)
    most = 0 if recipe.unclaimed_budget else most_figures(rows) * 4 // 5
    figures = [_rounded(min(afforded(step), most)) for step in (0, 1)]
    gained = (figures[1] - figures[0]) / (pairs := _for_all_pairs(cohort))
    may_step = recipe.model == _OWN_MODEL and not cohort.tables  # it would coarsen histories too
    step = int(may_step and figures[0] < pairs and gained >= _WORTH_A_STEP)
    changes = {"rows": rows, "figures": figures[step], "regularisation": step}
    return recipe.model_copy(update=changes)


def first_round(recipe: Recipe, recipes: list[Recipe], options: Options, cohort: Cohort) -> Recipe:
    """Return the recipe with which a model starts the race.

    A neural one has the training of the next lower effort, and none draws a very large file.
    """
    if len(recipes) == 1 or options.full_budgets or options.ranking == "full":
        return recipe
    changes: dict[str, object] = {}
    if CATALOGUE[recipe.model].neural and _LOWER_EFFORT[recipe.effort] != recipe.effort:
        changes["effort"] = _LOWER_EFFORT[recipe.effort]
    records = len(cohort.record_patients)
    rows = max(_RACED_ROWS * records // sum(map(len, cohort.rows.values())), _RACED_PATIENTS)
    if (recipe.rows or records) > 2 * rows:
        changes["rows"] = about(rows, 2)
    return recipe.model_copy(update=changes | {"figures": 0}) if changes else recipe


def safer(recipe: Recipe, made: Candidate, training_rows: int, aim: float) -> Recipe | None:
    """Return the next recipe for a candidate that leaks, if any. `aim` is the AUC to reach.

    Fewer real figures come first. Where they are not all that leaks, the model takes a step too.
    Rows beyond the cohort's own go, since they tell a researcher little more. Then comes stronger
    regularisation, and last a file smaller than the cohort. A model that copies is only
    regularised: fewer rows would hide its copies, and not end them.
    """
    if recipe.received or made.rows is None or aim <= 0.5:
        return None
    membership = next((f for f in made.findings if f.rule == "membership"), None)
    measured = (made.rehearsal and made.rehearsal.alone_value) or (membership and membership.value)
    copies = any(f.rule == "copies" and (f.lower or 0) > 0 for f in made.findings)
    level, most = recipe.regularisation, _most_regularisation(recipe)
    has_spare_rows = _LEAST_CUT * made.rows > training_rows
    if recipe.figures:
        recipe = recipe.model_copy(update={"figures": _rounded(recipe.figures // 2)})
        parts = membership.parts if membership else {}
        untraced = max((auc for attack, auc in parts.items() if "tracing" not in attack), default=1)
        # The other attacks see the figures too, so they also gain from having fewer.
        dropped = pooling.auc_of_figures(made.figures - recipe.figures, training_rows * 4 // 5)
        untraced = min(untraced, pooling.headroom(measured or 1, [dropped]))
        if not copies and untraced <= aim and (aim < (measured or 0) or level == most):
            return _changed(recipe, made, level, made.rows)
        measured = untraced
    if measured and measured > aim and not copies:
        if not has_spare_rows:
            # Refits are few, so steps that would not be enough are skipped.
            luck = max(measured - ((membership and membership.lower) or 0.5), 0) / 3
            for steps in range(1, most - level + 1):
                if pooling.scaled(measured - luck, _LEFT_BY_A_STEP**steps) <= aim:
                    return _changed(recipe, made, level + steps, made.rows)
            measured, level = pooling.scaled(measured, _LEFT_BY_A_STEP ** (most - level)), most
        guide = pooling.rows_for(aim, measured, made.rows, training_rows)
        rows = about(round(min(max(guide, made.rows / _MOST_CUT), _LEAST_CUT * made.rows)), 2)
        if has_spare_rows:
            return _changed(recipe, made, level, max(rows, about(training_rows, 2)))
        if rows >= _FEWEST_ROWS:
            # Chosen rows meet their figures however few they are.
            return _changed(recipe.model_copy(update={"figures": 0}), made, level, rows)
    if recipe.regularisation < most:
        return _changed(recipe, made, max(level, recipe.regularisation + 1), made.rows)
    return None


def reference_recipe(recipe: Recipe, training_rows: int) -> Recipe:
    """How the informed attacker makes references: the same way or, for an outside file, ours."""
    rows = max(recipe.rows or 0, training_rows)  # fewer would only make a reference noisier
    if recipe.received:
        return _plain(_OWN_MODEL, rows).model_copy(update={"effort": "quick"})
    return recipe.model_copy(
        update={"name": recipe.model, "rows": rows, "rows_asked": None, "figures": 0}
    )


def stand_in(release: EarlierRelease, policy: Policy, training_rows: int) -> Recipe | None:
    """An earlier release's model without regularisation, which is when it leaks most."""
    if release.model not in CATALOGUE:
        return None
    recipe = _plain(release.model, release.rows or 10 * training_rows)
    if release.epsilon is None:
        return recipe
    dp = policy.differential_privacy
    budget = PrivacyBudget(
        epsilon=release.epsilon, delta=dp.delta, rows_per_patient=dp.rows_per_patient
    )
    return recipe.model_copy(update={"budget": budget})


def shared_alpha(recipes: list[Recipe], policy: Policy) -> float:
    """Bonferroni: 5% divided among all chances to pass that the run may give, fixed beforehand.

    Each candidate and refit has one on its own holdout, and so many of them one in rehearsals.
    """
    if recipes[0].received:
        return 0.05
    if policy.differential_privacy.required:  # no other candidate can be released
        recipes = [recipe for recipe in recipes if recipe.budget] or recipes
    tries = len(recipes) + policy.refits
    return 0.05 / (tries + min(tries, MOST_REHEARSED))


def expected_seconds(recipe: Recipe, rows: int, columns: int) -> float:
    if recipe.received:
        return 0
    return CATALOGUE[recipe.model].expected_seconds(rows, columns, recipe.effort)


def _types(cohort: CohortFacts) -> list[str | None]:
    return [column.type for column in cohort.columns if column.role in RELEASED_ROLES]


def _for_all_pairs(cohort: CohortFacts) -> int:
    """Return about how many figures cover every column's mean, spread and associations."""
    columns = len(_types(cohort))
    return columns * (columns + 5) // 2


def _plain(model: str, rows: int) -> Recipe:
    entry = CATALOGUE[model]
    return Recipe(name=model, model=model, title=entry.title, rows=rows)


def _changed(recipe: Recipe, made: Candidate, regularisation: int, rows: int) -> Recipe:
    name = re.sub(r"(-figures\d+)?(-refit\d+)?(-rows\d+)?$", "", recipe.name, count=1)
    is_cut = recipe.figures != made.figures or "-figures" in recipe.name
    name += f"-figures{recipe.figures}" if is_cut else ""
    name += f"-refit{regularisation}" if regularisation else ""
    changes: dict[str, object] = {"name": name, "regularisation": regularisation}
    if recipe.rows_asked or rows != made.rows:
        asked = recipe.rows_asked or made.rows
        changes |= {"name": f"{name}-rows{rows}", "rows": rows, "rows_asked": asked}
    return recipe.model_copy(update=changes)


def _rounded(figures: int) -> int:
    """A number of figures follows from the cohort's size, which is never given exactly."""
    return about(figures, 2) if figures >= _FEWEST_FIGURES else 0


def _most_regularisation(recipe: Recipe) -> int:
    return 0 if recipe.received or recipe.budget else CATALOGUE[recipe.model].most_regularisation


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

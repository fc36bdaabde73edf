"""Tests by which one filing's own figures for a period show that a tag is not what it seems."""

from collections.abc import Iterable

from perdure.equity.figures import concepts
from perdure.equity.figures.concepts import Recipe
from perdure.equity.figures.series import Statement

Values = dict[Recipe, float]
_LEAST_SHARES = 100_000
_MOST_EPS = 1000
_REVENUES = concepts.concepts_of(concepts.FLOWS["revenue"])


def sound(statement: Statement) -> Statement:
    """Without EPS or net income that is tagged with the wrong sign, or EPS with the wrong scale."""
    eps, income = _first(statement, concepts.EPS), _first(statement, concepts.FLOWS["net_income"][:2])
    if not (eps and income):
        return statement
    per_share, earned = statement[eps].value, statement[income].value
    count = _share_count(statement)
    wrong: tuple[str, ...] = ()
    if abs(per_share) > _MOST_EPS and abs(earned / per_share) < _LEAST_SHARES < count:
        wrong = (eps,)
    elif earned and (_near(per_share * count, -earned, 0.1) if count else per_share > 0 > earned):
        pretax = _first(statement, concepts.FLOWS["pretax_income"])
        witness = statement[pretax].value * earned if pretax else 0
        if witness > 0:
            wrong = (eps,)
        elif witness < 0:
            wrong = (income,)
        else:
            wrong = (eps, income)
    return {concept: fact for concept, fact in statement.items() if concept not in wrong}


def whole_revenue(values: Values, statement: Statement) -> Values:
    """Drop what can only be a part of revenue: fees beside rent or premiums, or a sideline tagged as the total."""
    if excise := _largest(statement, [concepts.EXCISE]):
        values = {
            recipe: value
            for recipe, value in values.items()
            if not any(_near(value - excise, other, 1e-4) and other < value for other in values.values())
        }
    sums = [
        sum(statement[name].value for name in parts) for parts in concepts.MAKE_REVENUE if set(parts) <= set(statement)
    ]
    footed = [value for value in values.values() if any(_near(value, each, 0.001) for each in sums)]
    floor = max([_largest(statement, concepts.WITHIN_REVENUE), *(0.8 * each for each in sums)])
    if not footed and min(values.values()) < 0 < max(values.values()):
        return {}  # Either hedging losses have sunk the total, or an elimination is tagged as one.
    # Hedging losses can put the total below revenue from contracts, but seldom far below.
    least = max(_largest(statement, concepts.SALES), max(values.values()) / 2, *footed)
    totals = (*concepts.TOTAL_REVENUE, *concepts.BANK_REVENUE)
    return {
        recipe: value
        for recipe, value in values.items()
        if recipe in concepts.BANK_REVENUE[:2]
        or (recipe in totals and value in footed)
        or ((recipe in totals or value >= floor) and (least <= 0 or value >= least))
    }


def parents_income(values: Values, statement: Statement) -> Values:
    """Drop what has minorities in it, going by the income that the company put to its common shares."""
    common = statement[concepts.COMMON].value if concepts.COMMON in statement else None
    stated = concepts.FLOWS["net_income"][0]
    if common and stated in values and values[stated] != common == values.get(concepts.LESS_MINORITY):
        return {concepts.LESS_MINORITY: common}
    eps = _first(statement, concepts.EPS)
    by_common = next((value for recipe, value in values.items() if concepts.COMMON in recipe.add), None)

    def stands(recipe: Recipe, value: float) -> bool:
        if recipe == concepts.UNSHARED_PROFIT:
            return eps is not None and _is_per_share(statement[eps].value, value, statement)
        if (
            recipe.subtract
            and recipe.add == ("ProfitLoss",)
            and not set(concepts.OTHER_MINORITIES).isdisjoint(statement)
        ):
            return by_common is None or _near(value, by_common, 0.03)
        return recipe != concepts.LESS_MINORITY

    return {recipe: value for recipe, value in values.items() if stands(recipe, value)}


def footed_income(values: Values, statement: Statement) -> Values:
    """An insurer's operating income is often a measure of its own, so it must be revenue less costs."""
    revenues = [statement[name].value for name in _REVENUES if name in statement]
    costs = [statement[name].value for name in concepts.ALL_COSTS if name in statement]
    return {
        recipe: value
        for recipe, value in values.items()
        if any(_near(value + cost, revenue, 0.0001) for revenue in revenues for cost in costs)
    }


def main_spending(values: Values, statement: Statement) -> Values:
    """Drop a sideline, such as a utility's purchases beside its construction or a lessor's offices beside its fleet."""
    amounts = sorted(statement[name].value for name in concepts.SPENDING if name in statement)
    worn = _largest(statement, concepts.DEPRECIATION)

    def stands(recipe: Recipe, value: float) -> bool:
        # Under a minor name, it must be nearly all that is tagged, and of a size to replace what wears out.
        if recipe in concepts.MINOR_SPENDING:
            return value >= 0.9 * sum(amounts) and value >= worn / 2 > 0
        return value >= amounts[-1] / 2

    kept = {recipe: value for recipe, value in values.items() if stands(recipe, value)}
    # What dwarfs the usual line may be a purchase of rights, unless it is construction.
    usual = next((recipe for recipe in values if recipe not in concepts.MINOR_SPENDING), None)
    return kept if usual is None or usual in kept or concepts.CONSTRUCTION in kept else {}


def own_charge(values: Values, statement: Statement) -> Values:
    """Drop an impairment of goodwill or of other intangibles that is really the total of the two."""
    goodwill, other = (
        _first(statement, concepts.FLOWS[metric]) for metric in ("goodwill_impairment", "intangible_impairment")
    )
    if not (goodwill and other and statement[goodwill].value and statement[other].value):
        return values
    charges = statement[goodwill].value, statement[other].value
    total = _largest(statement, ["GoodwillAndIntangibleAssetImpairment"])
    if charges[0] == charges[1] or _near(max(charges), total, 0.005):
        return {recipe: value for recipe, value in values.items() if value < max(charges)}
    return values


def whole_charge(values: Values, statement: Statement) -> Values:
    """The largest total of impairments, provided that no kind of impairment is tagged as larger still."""
    kinds = concepts.FLOWS["goodwill_impairment"] + concepts.FLOWS["intangible_impairment"]
    largest = max(*values.values(), 0.98 * _largest(statement, (recipe.add[0] for recipe in kinds)))
    return {recipe: value for recipe, value in values.items() if value >= largest}


def plain_cash(values: Values, statement: Statement) -> Values:
    """Without the usual concept, its neighbours must agree: one may hold restricted cash, and another be a part."""
    is_usual = next(iter(values)) in concepts.BALANCES["cash"][:2]
    return values if is_usual or len(set(values.values())) == 1 else {}


def all_investments(values: Values, statement: Statement) -> Values:
    """Of several amounts, the best concept's stands only if the others can be parts of it."""
    first, *others = dict.fromkeys(values.values())
    is_total = next(iter(values)) in concepts.SHORT_INVESTMENTS[:1] and first > max(others, default=0)
    return values if is_total or not any(others) or _near(sum(others), first, 0.005) else {}


def whole_eps(values: Values, statement: Statement) -> Values:
    """EPS from continuing operations is the whole where it accounts for all of net income."""
    income = _first(statement, concepts.FLOWS["net_income"][:2])
    return {
        recipe: value
        for recipe, value in values.items()
        if recipe != concepts.CONTINUING_EPS or (income and _is_per_share(value, statement[income].value, statement))
    }


def _is_per_share(eps: float, income: float, statement: Statement) -> bool:
    count = _share_count(statement)
    return count > 0 and abs(eps * count - income) <= 0.005 * count + 0.002 * abs(income)


def _share_count(statement: Statement) -> float:
    shares = _first(statement, concepts.SHARES)
    return statement[shares].value if shares else 0


def _first(statement: Statement, recipes: Iterable[Recipe]) -> str | None:
    return next((recipe.add[0] for recipe in recipes if recipe.add[0] in statement), None)


def _largest(statement: Statement, names: Iterable[str]) -> float:
    return max((statement[name].value for name in names if name in statement), default=0)


def _near(value: float, other: float, share: float) -> bool:
    return abs(value - other) <= share * abs(other)

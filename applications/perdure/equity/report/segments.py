"""Revenue and profit by segment, product line and market, from the facts that carry an axis."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perdure.equity.figures import concepts
from perdure.equity.figures.calendar import Span
from perdure.equity.figures.parts import Breakdown, Cut, Part, Tie, tie
from perdure.equity.report.inline import Element, Tagged
from perdure.equity.report.labels import Labels, name_of

_AXES = {
    **dict.fromkeys(("StatementBusinessSegmentsAxis", "SegmentsAxis"), "segment"),
    "SubsegmentsAxis": "subsegment",
    **dict.fromkeys(("ProductOrServiceAxis", "ProductsAndServicesAxis"), "product"),
    **dict.fromkeys(("StatementGeographicalAxis", "GeographicalAreasAxis"), "geography"),
    **dict.fromkeys(("ConsolidationItemsAxis", "SegmentConsolidationItemsAxis"), "view"),
}
_LINES: dict[str, Cut] = {"subsegment": "product", "product": "product", "geography": "geography"}
# Of a segment's amounts, the one with its sales to other segments comes first, since its profit has them too.
_VIEWS = (
    *("OperatingSegmentsMember", "ReportableSegmentsMember", ""),
    *("OperatingSegmentsExcludingIntersegmentEliminationMember", "ReportableGeographicalComponentsMember"),
    "ReportableSubsegmentsMember",
)
_NEUTRAL = ("SegmentContinuingOperationsMember", "ContinuingOperationsMember")
_NO_BUSINESS = re.compile(
    r"^(?!Corporate(?:And)?Other).*(?:Eliminat|Intersegment|Reconcil|Intercompany)", re.IGNORECASE
)
_SUBTOTAL = re.compile(r"SegmentAggregation|^(?:Total)?(?:Reportable|Operating|Total)Segments(?:Total)?Member$")
_REVENUES = tuple(recipe.add[0] for recipe in concepts.FLOWS["revenue"])
_LIKE_REVENUE = re.compile(r"(?!.*(?:Cost|Deferred|Expense(?!$)|Percent|Recognized)).*(?:Revenue|Sales)")
_PROFITS = {
    "operating_income": tuple(recipe.add[0] for recipe in concepts.FLOWS["operating_income"]),
    "pretax_income": tuple(recipe.add[0] for recipe in concepts.FLOWS["pretax_income"]),
    "net_income": ("NetIncomeLoss",),
    "gross_profit": ("GrossProfit",),
}
_MOST_PLACES = 5000
_MOST_PARTS = 120
_MOST_GROUPS = 60
_NEARLY_ALL = 0.85


class _Place(NamedTuple):
    """What a fact is about. An empty string is the whole."""

    concept: str = ""
    view: str = ""
    segment: str = ""
    subsegment: str = ""
    product: str = ""
    geography: str = ""

    @property
    def part(self) -> "_Place":
        """The part of the company alone."""
        return self._replace(concept="", view="")


class _Group(NamedTuple):
    """The members of one axis whose amounts make a total."""

    places: dict[str, _Place]
    tied: Tie
    total: Part | None


class Segments(NamedTuple):
    breakdowns: list[Breakdown]
    refused: list[Cut]
    """Those that are tagged, and whose parts do not make the whole."""


def segments_of(facts: Sequence[Tagged], span: Span, currency: str, revenue: float) -> Segments:
    """`revenue` is the company's for `span`, against which the parts are checked."""
    return _Reader(facts, span, currency, revenue).read()


class _Reader:
    def __init__(self, facts: Sequence[Tagged], span: Span, currency: str, revenue: float) -> None:
        self._span = span
        self._now: dict[_Place, list[Tagged]] = defaultdict(list)
        self._then: dict[_Place, list[Tagged]] = defaultdict(list)
        profits = {concept for candidates in _PROFITS.values() for concept in candidates}
        for fact in facts:
            start, end, _ = fact.context
            is_wanted = fact.concept in profits or fact.concept in _REVENUES or _LIKE_REVENUE.match(fact.concept)
            if start and is_wanted and fact.unit == currency and (place := _place_of(fact)):
                if abs((start - span.start).days) <= 3 and abs((end - span.end).days) <= 3:
                    if len(self._now) < _MOST_PLACES:
                        self._now[place].append(fact)
                elif 350 <= (span.end - end).days <= 380 and abs(Span(start, end).days - span.days) < 15:
                    self._then[place].append(fact)
        # For each axis and each whole that it divides, the members in the order of the page.
        self._divided: dict[tuple[str, _Place], dict[str, _Place]] = defaultdict(dict)
        for place in self._now:
            for axis in ("segment", *_LINES):
                member = getattr(place, axis)
                if member and not (_NO_BUSINESS.match(member) or _SUBTOTAL.search(member)):
                    self._divided[axis, place._replace(**{axis: ""})][member] = place
        tagged = list(dict.fromkeys(place.concept for place in self._now if place.concept not in profits))
        totals = [each for each in tagged if _Place(each) in self._now and self._part(_Place(each)).value == revenue]
        totals.sort(key=lambda concept: concept not in _REVENUES)
        self._revenues = list(dict.fromkeys([*totals, *(each for each in _REVENUES if each in tagged)]))
        self._others = [each for each in tagged if each not in self._revenues][:_MOST_GROUPS]
        self._revenue = self._part(_Place(totals[0])) if totals else Part(label="", value=revenue)
        self._labels = Labels()

    def read(self) -> Segments:
        found: list[Breakdown] = []
        names: dict[str, str] = {}
        if segments := self._segments():
            names = self._named(segments.places, is_segment=True)
            found.append(self._breakdown("segment", "revenue", segments, names))
        for metric, candidates in _PROFITS.items():
            if profits := self._profits(candidates, segments):
                names = self._named(profits.places, is_segment=True) | names
                found.append(self._breakdown("segment", metric, profits, names))
                break
        for axis in _LINES:
            found += self._lines(axis, names)
        divided = (axis for (axis, whole), members in self._divided.items() if self._is_company(whole, members))
        tagged = dict.fromkeys(_LINES.get(axis, "segment") for axis in divided)
        shown = {each.cut for each in found if each.metric == "revenue"}
        return Segments(found, [cut for cut in tagged if cut not in shown])

    def _is_company(self, whole: _Place, members: dict[str, _Place]) -> bool:
        return len(members) > 1 and whole.concept in self._revenues and whole.view in _VIEWS and not any(whole.part)

    def _segments(self) -> _Group | None:
        """In the concept of the company's own revenue if possible. One that the company made up must tie exactly."""
        for concept in (*self._revenues, *self._others):
            for view in _VIEWS:
                choices = self._of_segments(concept, view)
                groups = [each for places in choices if (each := self._tied(places, self._revenue, concept))]
                group = max(groups, key=lambda group: group.tied.is_exact, default=None)
                if group and (group.tied.is_exact or concept in self._revenues):
                    return group
        return None

    def _of_segments(self, concept: str, view: str) -> Iterator[dict[str, _Place]]:
        """The segments of one view with any that only another has, such as "All other"; then without those."""
        own = self._divided.get(("segment", _Place(concept, view)), {})
        if len(own) > 1:
            views = (self._divided.get(("segment", _Place(concept, each)), {}) for each in _VIEWS)
            yield own | {key: place for members in views for key, place in members.items() if key not in own}
            yield own
        elif not any(("segment", _Place(concept, each)) in self._divided for each in _VIEWS):
            # Some companies report each segment only at home and abroad.
            places = (each for each in self._now if each[:2] == (concept, view) and each.segment and each.geography)
            yield {f"{each.segment} {each.geography}": each for each in places if not (each.product or each.subsegment)}

    def _profits(self, candidates: Sequence[str], segments: _Group | None) -> _Group | None:
        """Corporate costs can be of any size, so profits stand if they add up or are of segments whose revenue does."""
        for concept in candidates:
            places = next((each for view in _VIEWS for each in self._of_segments(concept, view) if each), {})
            total = self._part(_Place(concept)) if _Place(concept) in self._now else None
            group = self._tied(places, total, concept) if total else None
            if group and group.tied.is_exact:
                return group
            if segments and len(places := {key: place for key, place in places.items() if key in segments.places}) > 1:
                nested = {part.label for part in segments.tied.parts if part.is_nested}
                parts = (self._part(place, key, is_nested=key in nested) for key, place in places.items())
                return _Group(places, Tie(tuple(parts), False), total)
        return None

    def _lines(self, axis: str, names: dict[str, str]) -> Iterator[Breakdown]:
        """The company's lines along one axis, then those within a segment or a subsegment that add to them."""
        wholes = dict.fromkeys(whole.part for each, whole in self._divided if each == axis and not whole.geography)
        told: set[str] = set()
        for whole in sorted(wholes, key=any)[:_MOST_GROUPS]:
            groups = self._groups(axis, whole)
            for group in groups[:1] if any(whole) else groups:
                total = group.total or self._revenue
                if told.issuperset(group.places) or (whole.product and total.value < _NEARLY_ALL * self._revenue.value):
                    continue
                name = name_of(whole.product or whole.subsegment) or names.get(whole.segment) or name_of(whole.segment)
                if not any(whole) or total.value >= self._revenue.value or whole.product:
                    told.update(group.places)
                    name = ""
                within = group._replace(total=total.model_copy(update={"label": name}))
                yield self._breakdown(_LINES[axis], "revenue", within, self._named(group.places, is_segment=False))

    def _groups(self, axis: str, whole: _Place) -> list[_Group]:
        """A filing may break one total down in several ways, each in a table of its own. The finest comes first."""
        groups: list[_Group] = []
        for concept in self._revenues:
            for view in _VIEWS:
                divided = whole._replace(concept=concept, view=view)
                places = self._divided.get((axis, divided), {})
                if len(places) > 1 and (total := self._total(divided)):
                    adjusted = "" if any(whole) else concept
                    own = [each for table in self._by_table(places) if (each := self._tied(table, total, adjusted))]
                    if not any(group.tied.is_exact for group in own):
                        own += filter(None, [self._tied(places, total, adjusted)])
                    groups += own
        # Revenue from contracts leaves out leases and interest, so the same lines in the total's concept come first.
        groups.sort(key=lambda group: group.total is not None and group.total.value != self._revenue.value)
        kept: list[_Group] = []
        for group in groups:
            if not group.places.keys() <= {member for each in kept for member in each.places}:
                kept.append(group)
        return sorted(kept, key=lambda group: (not group.tied.is_exact, -len(group.places)))

    def _total(self, whole: _Place) -> Part | None:
        """The company's revenue stands for that of its only segment or product."""
        names = (whole.concept, *self._revenues) if any(whole.part) else (whole.concept,)
        places = (whole._replace(concept=each, view=view) for each in names for view in (whole.view, *_VIEWS))
        if place := next((each for each in places if each in self._now and (any(whole.part) or not each.view)), None):
            return self._part(place)
        revenues = [each for each in self._now if each.concept in self._revenues]
        axes = [axis for axis in ("segment", *_LINES) if getattr(whole, axis)]
        is_only = all(len({getattr(each, axis) for each in revenues} - {""}) == 1 for axis in axes)
        return self._revenue if is_only else None

    def _by_table(self, places: dict[str, _Place]) -> Iterator[dict[str, _Place]]:
        tables: dict[Element, list[tuple[int, str]]] = defaultdict(list)
        for member, place in places.items():
            for fact in self._now[place]:
                if (table := next(fact.element.iterancestors("table"), None)) is not None:
                    tables[table].append((fact.order, member))
        for members in list(tables.values())[:_MOST_GROUPS]:
            yield {member: places[member] for _, member in sorted(members)}

    def _adjustments(self, concept: str) -> list[float]:
        """Eliminations and corporate items. Those that are tagged for each segment count as one."""
        sums: dict[tuple[str, str], float] = defaultdict(float)
        for place in (each for each in self._now if each.concept == concept and not any(each[3:])):
            is_business = place.segment and not _NO_BUSINESS.match(place.segment)
            if place.view not in _VIEWS or (place.segment and not is_business):
                sums[place.view, "each" if is_business else place.segment] += self._part(place).value
        return sorted(set(sums.values()) - {0}, key=abs, reverse=True)

    def _tied(self, places: dict[str, _Place], total: Part, adjusted: str) -> _Group | None:
        """`adjusted` is the concept whose eliminations may lie between the parts and the total."""
        parts = {key: self._part(place, key) for key, place in places.items()}
        # Some companies tag the sum of their parts as one of them. Beside parts with no sales, it is a real one.
        if sum(part.value for part in parts.values()) != total.value:
            parts = {key: part for key, part in parts.items() if part.value != total.value}
        if not 1 < len(parts) <= _MOST_PARTS:
            return None
        unit = max(_finest(self._now[places[key]]).precision for key in parts)
        tied = tie(list(parts.values()), total.value, unit, self._adjustments(adjusted) if adjusted else ())
        return _Group({key: places[key] for key in parts}, tied, total) if tied else None

    def _part(self, place: _Place, label: str = "", *, is_nested: bool = False) -> Part:
        then = _finest(self._then[place]).value if place in self._then else None
        return Part(label=label, value=_finest(self._now[place]).value, year_ago=then, is_nested=is_nested)

    def _named(self, places: dict[str, _Place], *, is_segment: bool) -> dict[str, str]:
        if is_segment and any(place.geography for place in places.values()):
            return {key: f"{name_of(place.segment)}: {name_of(place.geography)}" for key, place in places.items()}
        facts = {member: list(self._facts_of(place, is_segment=is_segment)) for member, place in places.items()}
        return self._labels.of(facts, are_segments=is_segment)

    def _facts_of(self, place: _Place, *, is_segment: bool) -> Iterable[Tagged]:
        """A segment's profit may stand in the table that names it."""
        others = (each for each in self._now if is_segment and each != place and each.part == place.part)
        return (fact for each in (place, *others) for fact in self._now[each])

    def _breakdown(self, cut: Cut, metric: str, group: _Group, names: dict[str, str]) -> Breakdown:
        parts = tuple(part.model_copy(update={"label": names[part.label]}) for part in group.tied.parts)
        return Breakdown(cut=cut, metric=metric, parts=parts, total=group.total, **self._span._asdict())


def _place_of(fact: Tagged) -> _Place | None:
    """None for a fact along any other axis, such as a customer or a forecast."""
    members = {_AXES.get(axis, ""): member for axis, member in fact.context.members if member not in _NEUTRAL}
    return None if "" in members else _Place(fact.concept, **members)


def _finest(facts: Sequence[Tagged]) -> Tagged:
    """A sentence may repeat an amount in billions."""
    return min(facts, key=lambda fact: fact.precision)

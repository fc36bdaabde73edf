"""Revenue and profit by segment, product line and market, from the facts that carry an axis."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perdure.equity.figures import concepts
from perdure.equity.figures.calendar import Span
from perdure.equity.figures.parts import Breakdown, Cut, Part, Tie, tie
from perdure.equity.report.inline import Element, Tagged
from perdure.equity.report.labels import Labels, name_of

_CUTS: dict[str, Cut] = {
    "StatementBusinessSegmentsAxis": "segment",
    "SegmentsAxis": "segment",
    "ProductOrServiceAxis": "product",
    "ProductsAndServicesAxis": "product",
    "SubsegmentsAxis": "product",
    "StatementGeographicalAxis": "geography",
    "GeographicalAreasAxis": "geography",
}
_CONSOLIDATION = ("ConsolidationItemsAxis", "SegmentConsolidationItemsAxis")
# Of a segment's amounts, the one with its sales to other segments comes first, since its profit has them too.
_VIEWS = (
    *("OperatingSegmentsMember", "ReportableSegmentsMember", ""),
    *("OperatingSegmentsExcludingIntersegmentEliminationMember", "ReportableGeographicalComponentsMember"),
    "ReportableSubsegmentsMember",
)
_NEUTRAL = ("SegmentContinuingOperationsMember", "ContinuingOperationsMember")
_NO_BUSINESS = re.compile(r"Eliminat|Intersegment|Reconcil|Intercompany", re.IGNORECASE)
_NO_PART = re.compile(
    rf"{_NO_BUSINESS.pattern}|SegmentAggregation|^(?:Total)?(?:Reportable|Operating|Total)Segments(?:Total)?Member$",
    re.IGNORECASE,
)
_REVENUES = tuple(recipe.add[0] for recipe in concepts.FLOWS["revenue"])
_PROFITS = {
    "operating_income": tuple(recipe.add[0] for recipe in concepts.FLOWS["operating_income"]),
    "pretax_income": tuple(recipe.add[0] for recipe in concepts.FLOWS["pretax_income"]),
    "net_income": ("NetIncomeLoss",),
    "gross_profit": ("GrossProfit",),
}
_MOST_PARTS = 120
_MOST_GROUPS = 60


class _Place(NamedTuple):
    """What a fact is about. An empty string is the whole."""

    concept: str
    view: str = ""
    segment: str = ""
    product: str = ""
    geography: str = ""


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
        for fact in facts:
            start, end, _ = fact.context
            if start and fact.unit == currency and (place := _place_of(fact)):
                if abs((start - span.start).days) <= 3 and abs((end - span.end).days) <= 3:
                    self._now[place].append(fact)
                elif 350 <= (span.end - end).days <= 380 and abs(Span(start, end).days - span.days) < 15:
                    self._then[place].append(fact)
        totals = [place.concept for place in self._now if not any(place[1:]) and self._part(place).value == revenue]
        totals = [concept for concept in totals if re.search("Revenue|Sales", concept)]
        self._revenues = list(dict.fromkeys([*totals, *_REVENUES]))
        self._revenue = self._part(_Place(totals[0])) if totals else Part(label="", value=revenue)
        self._labels = Labels()

    def read(self) -> Segments:
        found: list[Breakdown] = []
        names: dict[str, str] = {}
        if segments := self._segments():
            names = self._named(segments.places, "segment")
            found.append(self._breakdown("segment", "revenue", segments, names))
        for metric, candidates in _PROFITS.items():
            if profits := self._profits(candidates, segments):
                names = self._named(profits.places, "segment") | names
                found.append(self._breakdown("segment", metric, profits, names))
                break
        cuts: tuple[Cut, ...] = ("product", "geography")
        for cut in cuts:
            groups = self._lines(cut, "")
            found += [self._breakdown(cut, "revenue", each, self._named(each.places, cut)) for each in groups]
            told = {member for each in groups for member in each.places}
            divided = dict.fromkeys(place.segment for place in self._now if place.segment and getattr(place, cut))
            for segment in list(divided)[:_MOST_GROUPS]:
                for each in self._lines(cut, segment)[:1]:
                    if each.total and not told.issuperset(each.places):
                        name = "" if each.total.value == self._revenue.value else names.get(segment, name_of(segment))
                        within = each._replace(total=each.total.model_copy(update={"label": name}))
                        found.append(self._breakdown(cut, "revenue", within, self._named(each.places, cut)))
        tagged = (cut for cut in dict.fromkeys(_CUTS.values()) if self._is_tagged(cut))
        shown = {each.cut for each in found if each.metric == "revenue"}
        return Segments(found, [cut for cut in tagged if cut not in shown])

    def _is_tagged(self, cut: Cut) -> bool:
        return any(len(self._members(cut, concept, view)) > 1 for concept in self._revenues for view in _VIEWS)

    def _segments(self) -> _Group | None:
        groups = [
            group
            for concept in self._revenues
            for view in _VIEWS
            if (group := self._tied(self._with_others(concept, view), self._revenue, self._adjustments(concept)))
        ]
        return max(groups, key=lambda group: len(group.places), default=None)

    def _with_others(self, concept: str, view: str) -> dict[str, _Place]:
        """The segments of one view, then any that only another has, such as "All other"."""
        found = self._members("segment", concept, view)
        for other in _VIEWS if len(found) > 1 else ():
            found |= {key: place for key, place in self._members("segment", concept, other).items() if key not in found}
        return found

    def _profits(self, candidates: Sequence[str], segments: _Group | None) -> _Group | None:
        """Corporate costs can be of any size, so profits stand if they add up or are of segments whose revenue does."""
        for concept in candidates:
            places = max((self._with_others(concept, view) for view in _VIEWS), key=len)
            total = self._part(_Place(concept)) if _Place(concept) in self._now else None
            group = self._tied(places, total, self._adjustments(concept)) if total else None
            if group and group.tied.is_exact:
                return group
            if segments and len(places := {key: place for key, place in places.items() if key in segments.places}) > 1:
                nested = {part.label for part in segments.tied.parts if part.is_nested}
                parts = (self._part(place, key, is_nested=key in nested) for key, place in places.items())
                return _Group(places, Tie(tuple(parts), False), total)
        return None

    def _lines(self, cut: Cut, segment: str) -> list[_Group]:
        """A filing may break one total down in several ways, each in a table of its own. The finest comes first."""
        groups: list[_Group] = []
        for concept in self._revenues:
            for view in _VIEWS:
                places = self._members(cut, concept, view, segment)
                if len(places) > 1 and (total := self._total(concept, view, segment)):
                    adjustments = [] if segment else self._adjustments(concept)
                    tables = (self._tied(each, total, adjustments) for each in self._by_table(places))
                    own = [group for group in tables if group]
                    if not any(group.tied.is_exact for group in own):
                        own += filter(None, [self._tied(places, total, adjustments)])
                    groups += own
        kept: list[_Group] = []
        for group in sorted(groups, key=lambda group: (not group.tied.is_exact, -len(group.places))):
            if not group.places.keys() <= {member for each in kept for member in each.places}:
                kept.append(group)
        return sorted(kept, key=lambda group: -len(group.places))

    def _total(self, concept: str, view: str, segment: str) -> Part | None:
        places = (_Place(name, each, segment) for name in (concept, *self._revenues) for each in (view, *_VIEWS))
        if not segment:
            return self._part(_Place(concept)) if _Place(concept) in self._now else self._revenue
        is_only = len({place.segment for place in self._now if place.concept in self._revenues} - {""}) == 1
        return next((self._part(place) for place in places if place in self._now), self._revenue if is_only else None)

    def _members(self, cut: Cut, concept: str, view: str, segment: str = "") -> dict[str, _Place]:
        """In the order of the page."""
        whole = _Place(concept, view, segment)
        found = ((getattr(place, cut), place) for place in self._now if place.concept == concept)
        return {
            member: place
            for member, place in found
            if member and place._replace(**{cut: ""}) == whole and not _NO_PART.search(member)
        }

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
        for place in self._now:
            is_apart = place.view not in _VIEWS or _NO_BUSINESS.search(place.segment)
            if place.concept == concept and is_apart and not (place.product or place.geography):
                of_each = place.segment and not _NO_BUSINESS.search(place.segment)
                sums[place.view, "each" if of_each else place.segment] += self._part(place).value
        return sorted(set(sums.values()) - {0}, key=abs, reverse=True)

    def _tied(self, places: dict[str, _Place], total: Part, adjustments: Sequence[float]) -> _Group | None:
        # A company with one segment tags the whole as that segment's, and others tag the sum of theirs.
        places = {key: place for key, place in places.items() if self._part(place).value != total.value}
        if not 1 < len(places) <= _MOST_PARTS:
            return None
        unit = max(_finest(self._now[place]).precision for place in places.values())
        tied = tie([self._part(place, key) for key, place in places.items()], total.value, unit, adjustments)
        return _Group(places, tied, total) if tied else None

    def _part(self, place: _Place, label: str = "", *, is_nested: bool = False) -> Part:
        then = _finest(self._then[place]).value if place in self._then else None
        return Part(label=label, value=_finest(self._now[place]).value, year_ago=then, is_nested=is_nested)

    def _named(self, places: dict[str, _Place], cut: Cut) -> dict[str, str]:
        facts = {member: list(self._now[place]) for member, place in places.items()}
        for place, own in self._now.items() if cut == "segment" else ():
            if place.segment in facts and place != places[place.segment] and not (place.product or place.geography):
                facts[place.segment] += own if place.concept in _PROFITS["operating_income"] else ()
        return self._labels.of(facts, are_segments=cut == "segment")

    def _breakdown(self, cut: Cut, metric: str, group: _Group, names: dict[str, str]) -> Breakdown:
        parts = tuple(part.model_copy(update={"label": names[part.label]}) for part in group.tied.parts)
        return Breakdown(cut=cut, metric=metric, parts=parts, total=group.total, **self._span._asdict())


def _place_of(fact: Tagged) -> _Place | None:
    """None for a fact along any other axis, such as a customer or a forecast."""
    members: dict[str, str] = {}
    for axis, member in fact.context.members:
        key = "view" if axis in _CONSOLIDATION else _CUTS.get(axis)
        if member not in _NEUTRAL:
            if key is None or key in members:
                return None
            members[key] = member
    return _Place(fact.concept, **members)


def _finest(facts: Sequence[Tagged]) -> Tagged:
    """A sentence may repeat an amount in billions."""
    return min(facts, key=lambda fact: fact.precision)

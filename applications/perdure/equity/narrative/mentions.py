"""Sentences that name a one-off item, a return of capital, a segment's revenue, or whom revenue comes from."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from perdure.equity.disclosures import OneOff, Quote
from perdure.equity.figures.calendar import Period
from perdure.equity.narrative.reasons import is_plain, normal
from perdure.equity.narrative.sentences import AMOUNT, FORWARD, LONGEST, PERIOD, Sentence, amount_of, timings_in

_DISPOSAL = r"(?:on|from|related to) (?:the )?(?:early )?(?:sale|dispos|divest|extinguish|deconsolidat|refranchis)\w*"
_ITEM = (
    r"(?:charges?(?![ -]off)|impairments?(?: loss(?:es)?| charges?)?|write-?(?:down|off)s?"
    r"|(?:restructuring|severance)(?: and \w+)? (?:costs|expenses?)|(?:legal|litigation) (?:settlements?|accruals?)"
    rf"|(?:gain|loss)(?:es)? {_DISPOSAL}"
    r"|(?:one-time|non-?recurring|discrete)(?: [\w-]+){0,2} (?:benefit|gain|expense|cost|loss|payment)s?"
    r"|(?:release|reversal) of (?:\w+ ){0,3}(?:reserves?|reserved(?: (?!related|from)\w+){0,2}|valuation allowance)"
    r"|special assessment)"
)
_WORD = r"(?!(?:and|or|for|in|to|from|with|was|were)\b)[a-z][\w-]*,? "
_ONE_OFFS = (
    re.compile(rf"{AMOUNT},? (?:of |in )?(?:{_WORD}){{0,4}}?{_ITEM}\b", re.IGNORECASE),
    re.compile(
        r"\b(?:(?:goodwill|restructuring|impairment|litigation|one-time|non-cash|pre-tax|income|tax) ){0,4}"
        rf"{_ITEM} (?:{_WORD}){{0,3}}?"
        rf"(?:of|totaling|totaled|was|were) (?:approximately |about )?{AMOUNT}",
        re.IGNORECASE,
    ),
    re.compile(rf"\b(?:gain|loss) of {AMOUNT} {_DISPOSAL}", re.IGNORECASE),
)
_WITHOUT = re.compile(
    r"^Excluding\b.*\bwould have been\b.*\d|\d (?:percent|%).{0,30} on an adjusted basis", re.IGNORECASE
)
_ROUTINE = re.compile(
    r"(?:service|finance|interest|depreciation|amortization|compensation|fixed|fuel|late) charges?|\bcumulative\b"
    r"|since inception|to date\b|\bno (?:\w+ )?impairment",
    re.IGNORECASE,
)
_CAUSE = re.compile(
    r".{0,60}? ((?:associated with|related to|relating to) [^,.;$(]{4,70}?)(?= as | in the | which |[,.;(])"
)
_MOST_ONE_OFFS = 4

_BUYBACK = re.compile(r"repurchas|buyback|buy back", re.IGNORECASE)
_AUTHORISED = re.compile(r"\b(?:approved|authorized|increased|announced)\b", re.IGNORECASE)
_NOT_A_BUYBACK = re.compile(r"notes|debt|agreements?\b|tax|^Th(?:ese|is) |(?:were|are|was|is) authorized")
_SPENT = re.compile(r"\b(?:repurchased|returned|bought back)\b", re.IGNORECASE)
_DIVIDEND_CHANGE = re.compile(
    r"\b(?:increas|rais|suspend|reduc|eliminat|initiat)\w+ (?:[\w’']+ ){0,4}dividend"
    r"|(?:declared|approved).{0,120}dividend.{0,120}increase",
    re.IGNORECASE,
)
_SPLIT = re.compile(r"\b(?:approved|announced|declared)\b.{0,40}\w-for-\w+ (?:forward |reverse )?(?:stock|share) split")
_MARKETS_BASIS = re.compile(
    r"(?:revenues?|sales) (?:by|for) (?:geograph|countr|region).*\b(?:based (?:up)?on|attributed|according to)\b",
    re.IGNORECASE,
)
_BILLED = re.compile(r"\b(?:billed|invoiced|shipped) to\b|\bshipments to\b", re.IGNORECASE)
_CUSTOMER = re.compile(
    r"\b(?:one|two|three|four|five|largest|single) (?:\w+ )?customers?\b.*\b(?:represented|accounted for)\b"
    r".*\d ?%.* of (?:\w+ ){0,3}(?:revenues?|sales)",
    re.IGNORECASE,
)
_STATED = re.compile(
    rf"(?P<name>[^$]{{0,70}}?)\b(?:revenues?|sales)(?: in (?P<within>[A-Z][\w &]{{3,50}}?))? "
    rf"(?:of|was|were|reached|(?:grew|rose|increased|fell|decreased|declined)[^$]{{0,30}} to) (?:a record )?{AMOUNT}",
    re.IGNORECASE,
)
_MOST_HIGHLIGHTS = 5


def one_offs(sentences: Sequence[Sentence], period: Period, accession: str, least: float) -> list[OneOff]:
    """The charges and gains of at least `least` in the period or a year before it, each amount once."""
    found: dict[float, OneOff] = {}
    for at, sentence in enumerate(sentences):
        text = sentence.text
        if "$" not in text or sentence.timing == "other" or FORWARD.search(text) or _ROUTINE.search(text):
            continue
        matches = [match for pattern in _ONE_OFFS for match in pattern.finditer(text[:1000])]
        match = max(matches, key=amount_of, default=None)
        if (
            match
            and amount_of(match) >= least
            and sentence.is_quotable
            and (timing := _timing(sentence, match, period))
        ):
            cause = _CAUSE.match(text, match.end())
            phrase = f"{match[0]} {cause[1]}" if cause else match[0]
            quote = Quote(sentences=(_with_background(sentences, at, phrase),), accession=accession)
            item = OneOff(quote=quote, amount=amount_of(match), phrase=phrase, timing=timing)
            found.setdefault(item.amount, item)
    return list(found.values())


def _with_background(sentences: Sequence[Sentence], at: int, phrase: str) -> str:
    """With the sentence before, where this one refers back to it or both name the same product or matter."""
    own, before = sentences[at], sentences[at - 1]
    if not at or before.paragraph != own.paragraph or not before.is_quotable:
        return own.text
    names = set(re.findall(r"\b[A-Z][\w-]{2,}", phrase)) & set(re.findall(r"(?<= )[A-Z][\w-]{2,}", before.text))
    refers_back = re.match(r"As a result|Th(?:is|ese)\b|Accordingly|Consequently", own.text)
    is_short = len(before.text) + len(own.text) <= LONGEST
    return f"{before.text} {own.text}" if is_short and (names or refers_back) else own.text


def weightiest(items: Sequence[OneOff]) -> tuple[OneOff, ...]:
    """Each amount once, however it is rounded: the period's own, then the largest of the year before."""
    kept: list[OneOff] = []
    for item in items:
        if all(abs(item.amount / other.amount - 1) > 0.02 for other in kept):
            kept.append(item)
    kept.sort(key=lambda item: -item.amount)
    earlier = [item for item in kept if item.timing == "year_ago"][:1]
    return (*[item for item in kept if item.timing != "year_ago"][: _MOST_ONE_OFFS - len(earlier)], *earlier)


def _timing(sentence: Sentence, item: re.Match[str], period: Period) -> Literal["now", "year_ago", "unclear"] | None:
    """A sentence on this period may name an item only as what it is compared with."""
    text = sentence.text
    if re.search(r"\b(?:absence of|lapping|non-?recurrence|did not recur)", text, re.IGNORECASE):
        return None
    clause = re.split(r", (?:partially|partly|compared|while|which)|\bcompared (?:to|with)|;", text[item.end() :])[0]
    after, every = list(timings_in(clause, period)), set(timings_in(text, period))
    if after[:1] == ["other"] and "now" not in after:
        return None
    is_compared = re.search(r"\b(?:compared (?:to|with)|versus)\b[^,]*$", text[: item.start()])
    if sentence.timing == "year_ago" or after[:1] == ["year_ago"]:
        return "year_ago"
    if sentence.timing is None and re.search(r"\b20\d\d\b", text):
        return None
    is_single = every <= {"now"} and not is_compared and not re.search(r"respectively| and \$", text)
    return "now" if sentence.timing == "now" and is_single else "unclear"


def without_one_offs(sentences: Sequence[Sentence], accession: str) -> tuple[Quote, ...]:
    """What management says the period's figures would have been."""
    own = (each for each in sentences if each.timing in ("now", None) and each.is_quotable)
    said = tuple(dict.fromkeys(each.text for each in own if _WITHOUT.search(each.text)))[:2]
    return (Quote(sentences=said, accession=accession),) if said else ()


def revenue_base(sentences: Sequence[Sentence], accession: str, markets: Sequence[str]) -> tuple[Quote, ...]:
    """How revenue is assigned to `markets`, where that misleads for one of them, and the largest customers' shares."""
    usable = [each for each in sentences if each.is_quotable and not FORWARD.search(each.text)]
    now = [each.text for each in usable if each.timing == "now" and "%" in each.text]
    found = (
        [each.text for each in usable if markets and _MARKETS_BASIS.search(each.text)],
        [text for text in now if _BILLED.search(text) and any(name in text for name in markets)],
        [text for text in now if _CUSTOMER.search(text) and not re.search(r"\b[Nn]o (?:one|single)\b", text)],
    )
    return tuple(Quote(sentences=(said[0],), accession=accession) for said in found if said)


def capital_returns(sentences: Sequence[Sentence], period: Period, accession: str) -> dict[str, Quote]:
    """By kind: what was spent on buybacks, what has lately been authorised, a change of dividend, and a split."""
    found: dict[str, tuple[bool, Quote]] = {}
    for sentence in sentences:
        text, kind = sentence.text, None
        if _BUYBACK.search(text) and "$" in text and not _NOT_A_BUYBACK.search(text):
            if _AUTHORISED.search(text) and re.search("(?i)board|additional|new ", text) and "remain" not in text:
                kind = "authorised" if _is_recent(text, period) else None
            elif _SPENT.search(text) and sentence.timing not in ("year_ago", None):
                kind = "spent"
        elif "split" in text and _SPLIT.search(text):
            kind = "split" if period.quarter and _is_recent(text, period) else None
        elif "dividend" in text and _DIVIDEND_CHANGE.search(text) and not FORWARD.search(text):
            kind = "dividend" if _is_recent(text, period) and re.search("per share|suspend|board", text, re.I) else None
        is_now = sentence.timing == "now"
        if kind and sentence.is_quotable and (kind not in found or is_now > found[kind][0]):
            found[kind] = is_now, Quote(sentences=(text,), accession=accession)
    return {kind: quote for kind, (_, quote) in found.items()}


def _is_recent(text: str, period: Period) -> bool:
    years = [int(year) for year in re.findall(r"\b20\d\d\b", text)]
    return not years or years[0] >= period.start.year


def highlights(
    sentences: Sequence[Sentence], revenue: float, accession: str, known: Sequence[float] = ()
) -> tuple[Quote, ...]:
    """The largest parts' revenue as a release states it, other than the amounts that are `known`."""
    found: dict[float, Quote] = {}
    for amount, quote in _stated(sentences, accession):
        if 0.01 * revenue < amount < 0.97 * revenue and all(abs(each / amount - 1) > 0.02 for each in known):
            found.setdefault(amount, quote)
    return tuple(found[amount] for amount in sorted(found, reverse=True)[:_MOST_HIGHLIGHTS])


def _stated(sentences: Sequence[Sentence], accession: str) -> Iterator[tuple[float, Quote]]:
    for sentence in sentences:
        text = sentence.text
        match = _STATED.match(text) if sentence.timing in ("now", None) else None
        if not match or FORWARD.search(text) or not sentence.is_quotable:
            continue
        name = PERIOD.sub("", match["name"])
        if re.search("deferred|unearned|cost|adjusted|gaap|recurring|remaining|,", name, re.IGNORECASE):
            continue
        if match["within"] or not is_plain(normal(name)):
            yield amount_of(match), Quote(sentences=(text,), accession=accession)
        elif sentence.headings and len(sentence.headings[-1].split()) < 6 and not PERIOD.search(sentence.headings[-1]):
            yield amount_of(match), Quote(sentences=(text,), accession=accession, heading=sentence.headings[-1])

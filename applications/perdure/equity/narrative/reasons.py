"""The one or two sentences in which management explains a move.

A passage counts only if it is about the same line, the same part of the company and the same period, says that it
moved the way that it did, and gives a cause. Where it gives amounts or rates, one of them must be the figure's.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perdure.equity.analysis.panel import Pair
from perdure.equity.narrative.sentences import AMOUNT, FORWARD, PERIOD, Sentence, amount_of

_PROFIT = r"(?:\(?(?:income|earnings|profit|loss)\)?[ /]{0,3}){1,2}"
_LINES = {
    "revenue": r"revenues?|(?<!of )sales",
    "gross_margin": r"gross (?:profit )?(?:margins?|rate|percentage)(?: percentage| rate)?",
    "gross_profit": r"gross profit|gross margins?(?! percentage| rate)",
    "operating_income": rf"operating (?:{_PROFIT}|margin)|{_PROFIT}from operations",
    "net_income": rf"net {_PROFIT}",
    "tax_rate": r"effective (?:income )?tax rates?",
    "operating_cash_flow": r"cash (?:flows? )?(?:provided by|from|used (?:in|by)|generated (?:by|from)) operati\w+"
    r"(?: activities)?|operating cash flows?",
    "net_interest_income": r"net interest income",
    "noninterest_expense": r"non-?interest expenses?",
    "credit_provision": r"provision for (?:credit|loan) losses",
    "premiums": r"premiums earned|earned premiums",
}
_PATTERNS = {metric: re.compile(rf"\b(?:{words})(?<! )(?!\w)") for metric, words in _LINES.items()}
_RATES = ("gross_margin", "tax_rate")
_MAINLY = r"(?:(?:primarily|mainly|largely|principally|mostly|partly|in part) )?"
_CAUSE = re.compile(
    rf"\b(?:due {_MAINLY}to|driven {_MAINLY}by|(?:helped|led|caused|impacted|affected) {_MAINLY}by|because"
    rf"|(?:as a|the) result of(?! the (?:factors|foregoing|above))|result(?:ed|ing) {_MAINLY}from|reflect(?:s|ed|ing)"
    rf"|(?:was|were|is|are|primarily|mainly|largely) (?:attributable|related) {_MAINLY}to|benefit+(?:ed|ing) from"
    r"|(?:on|with) (?:higher|lower|strong|weak)\w*|as (?:our|we|the prior))\b"
)
_UP = r"increas\w+|grew|growth|rose|up|higher|improv\w+|expand\w+|widen\w+"
_DOWN = r"decreas\w+|declin\w+|fell|down|lower|reduc\w+|contract(?:ed|ion)|narrow\w+"
_MOVE = re.compile(rf"\b(?:(?P<up>{_UP})|{_DOWN})\b")
_REFERS_BACK = re.compile(
    r"(?:(?:for|in) [^,]{4,30}, )?(?:(?:the|this|these) (?:[\w$.,%-]+ ){0,5}?(?:increase|decrease|decline|growth"
    r"|improvement|change|reduction)s?\b|(?:this|these) (?:was|were|is|primarily|reflect))"
)
_CIRCULAR = re.compile(r" (?:an? )?(?:in|de)creases? in (?:net )?sales,")
_COMPARES = re.compile(r"\b(?:compared (?:to|with)|versus)\b")
_SEQUENTIAL = re.compile(r"sequential|(?:prior|previous|preceding|last|linked) quarter|quarter[ -]o\w+[ -]quarter")
_ON_YEAR = re.compile(r"year[ -](?:ago|earlier|over|on)|(?:prior|last|previous)[ -]year|same (?:period|quarter)")
_NOT_GAAP = re.compile(
    r"non-?gaap|adjusted|organic|comparable (?!period|quarter)|constant[ -]currency|exclud|statutory"
)
_PLAIN_WORDS = re.compile(
    rf"\b(?:{_UP}|{_DOWN}|the|our|its|company'?s?|firm'?s?|total|net|consolidated|overall|worldwide|gaap|reported|we|a|an"
    r"|operating|in|for|of|during|and|fiscal|year|over|on|record|generated|recorded|had|[mb]illion|first|compared|to|with"
    r"|same|periods?|s)\b|[^a-z]"
)
_OF_A_PART = re.compile(r" (?:from|for|in|at|of|within|outside|related to|attributable to|per|as a) (?!\$|\d)")
_SUBHEADING = re.compile(
    r"(?:(?:total|net|segment|operating|results|of|from|operations|revenues?|sales|income|earnings|loss|profit|and|to"
    r"|compared|with|versus|vs|financial|highlights|continued|business|overview|environment|trends|the)\b|[^a-z])*"
)
_PERCENT = re.compile(r"(\d{1,4}(?:\.\d{1,2})?) ?(?:%|percent\b)")


class Move(NamedTuple):
    """What is to be explained. `pair` holds a rate for a margin or a tax rate, and otherwise an amount."""

    metric: str
    pair: Pair | None
    """None where the figure is not tagged, and a move either way will do."""
    segment: str | None = None


class Explanation(NamedTuple):
    sentences: tuple[str, ...]
    heading: str


class Discussion:
    """The sentences of one document, given the labels of the company's parts and its name."""

    def __init__(self, sentences: Sequence[Sentence], labels: Sequence[str], company: str) -> None:
        self._sentences = sentences
        self._texts = [normal(each.text) for each in sentences]
        self._names = {_name(label) for label in labels}
        self._company = re.findall(r"[a-z]+", normal(company))[:4]
        self._scopes = {headings: self._scope(headings) for headings in {each.headings for each in sentences}}

    def explain(self, move: Move, *, to_date: bool = False) -> Explanation | None:
        """The best passage, or None. With `to_date`, one about the year so far will do."""
        found = ((score, -at, each) for at in range(len(self._texts)) for score, each in self._at(at, move, to_date))
        return best[2] if (best := max(found, default=None)) else None

    def _at(self, at: int, move: Move, to_date: bool) -> Iterator[tuple[int, Explanation]]:
        sentence, text = self._sentences[at], self._texts[at]
        if not _PATTERNS[move.metric].search(text) or sentence.timing == "year_ago":
            return
        cause = _CAUSE.search(text)
        head = text[: cause.start()] if cause else text
        line = _PATTERNS[move.metric].search(head)
        if not line or _NOT_GAAP.search(head) or (sentence.timing == "other" and not to_date):
            return
        scope = self._scopes[sentence.headings]
        if not _is_subject(head, line, move.segment and _name(move.segment), scope, self._company):
            return
        causal = at if cause else self._following(at, to_date)
        if causal is None or not (agreement := _agreement(head, move)):
            return
        said = head if causal == at else f"{head} {_CAUSE.split(self._texts[causal])[0]}"
        if _SEQUENTIAL.search(said) and not _ON_YEAR.search(said):
            return
        # "Was $557 million, compared with $715 million" needs no word for the direction.
        is_stated = agreement == 2 and _COMPARES.search(head) and not _MOVE.search(said)
        if not (is_stated or _moves_alike(said, line[0], move)):
            return
        chosen = [self._sentences[each] for each in dict.fromkeys((at, causal))]
        if all(each.is_quotable and not FORWARD.search(each.text) for each in chosen):
            texts = [each.text for each in chosen]
            is_named = not move.segment or _name(move.segment) in head
            explanation = Explanation(
                (" ".join(texts),) if causal == at + 1 else tuple(texts), "" if is_named else scope
            )
            yield agreement + (sentence.timing == "now"), explanation

    def _following(self, at: int, to_date: bool) -> int | None:
        """A later sentence of the paragraph that begins as "The increase" does, and gives the cause."""
        first = self._sentences[at]
        for later in range(at + 1, min(at + 3, len(self._texts))):
            each, text = self._sentences[later], self._texts[later]
            if each.paragraph != first.paragraph:
                break
            if (back := _REFERS_BACK.match(text)) and (cause := _CAUSE.search(text)):
                about = text[back.end() : cause.start()]
                is_same = not re.match(" (?:in|of) (?!loss|earnings|income|expense)[a-z]", about) or any(
                    p.search(about) for p in _PATTERNS.values()
                )
                # "The increases" speaks of both the quarter and the year to date.
                is_timely = each.timing in ("now", None) or back[0].endswith("s") or to_date
                if not (is_timely and (is_same or PERIOD.search(about))):
                    return None
                # That revenue rose because sales did is no reason, and the next sentence gives one.
                return (_CIRCULAR.match(text, cause.end()) and self._following(later, to_date)) or later
            # Only the same statement for another period may come between.
            if each.timing == first.timing:
                break
        return None

    def _scope(self, headings: tuple[str, ...]) -> str:
        """The heading of the part of the company that is under discussion, or "" for the whole."""
        for heading in reversed(headings):
            text = normal(heading)
            if _name(text) in self._names or (re.search(r"\bsegment\b", text) and not _SUBHEADING.fullmatch(text)):
                return heading
            if not _SUBHEADING.fullmatch(PERIOD.sub("", text)):
                break
        return ""


def normal(text: str) -> str:
    return re.sub("[®™]", "", text.lower().replace("’", "'").replace("&", "and").replace("‑", "-"))


def is_plain(words: str) -> bool:
    """Whether the words before a line's name leave it the whole company's."""
    return not _PLAIN_WORDS.sub("", PERIOD.sub(" ", words))


def _name(label: str) -> str:
    text = re.sub(r"^(?:total|the) |(?: (?:net |operating )?(?:revenues?|sales|segment|results))+$", "", normal(label))
    return text.strip()


def _is_subject(head: str, line: re.Match[str], name: str | None, scope: str, company: Sequence[str]) -> bool:
    before, after = head[: line.start()], PERIOD.sub(" 1 ", head[line.end() :])
    after = re.sub(r" (?:for|in|of|during) (?:the )?(?:first )? ?1 ", " ", after)
    if name is None:
        is_parents = after.startswith(" attributable to") and line[0].startswith("net")
        before = " ".join(word for word in re.split("[ ']", before) if word.strip(",.") not in company)
        return not scope and is_plain(before) and (is_parents or not _OF_A_PART.match(after))
    named = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    before = re.sub(r"\bsegment\b", "", before)
    if named.search(before):
        return is_plain(named.sub("", before)) and not _OF_A_PART.match(after)
    if part := _OF_A_PART.match(after):
        return is_plain(before) and bool(re.match(rf"(?:the |our )?{named.pattern}", after[part.end() :]))
    # Under its heading, a segment may go by its initials.
    if _has_initials(before, name):
        before = before.partition(" ")[2]
    return _name(scope) == name and is_plain(before)


def _has_initials(before: str, name: str) -> bool:
    """Whether the first word is the segment's initials, perhaps after the company's own."""
    word, initials = before.partition(" ")[0], "".join(each[0] for each in re.findall(r"(?!and\b)\b[a-z]+", name))
    return 2 <= len(word) <= 4 and (initials.startswith(word) or (len(word) > 2 and initials.startswith(word[1:])))


def _moves_alike(said: str, line: str, move: Move) -> bool:
    if not (word := _MOVE.search(said)) or move.pair is None:
        return bool(word)
    is_bare_loss = "loss" in line and not re.search("income|earnings|profit|provision", line)
    is_loss = (is_bare_loss or (move.pair.now < 0 and re.search("loss|used", line))) and not re.match(
        "improv|narrow|widen", word[0]
    )
    is_up = (bool(word["up"]) and not word[0].startswith("widen")) or (move.pair.now < 0 and "narrow" in word[0])
    return (is_up != bool(is_loss)) == (move.pair.change > 0)


def _agreement(head: str, move: Move) -> int:
    """2 if the words give the figure or its change, 1 if they give no number, and 0 if they give others."""
    if move.pair is None:
        return 1 + bool(re.search("percentage|rate|%", head))
    rates = [float(each) / 100 for each in _PERCENT.findall(head)]
    if move.metric in _RATES:
        return 2 * any(abs(rate - move.pair.now) <= 0.006 for rate in rates) if rates else 1
    # Some reports say once, at the top, that their amounts are in thousands or millions.
    matches = re.finditer(AMOUNT, head)
    amounts = [amount_of(match) * scale for match in matches for scale in ((1,) if match["scale"] else (1, 1e3, 1e6))]
    sizes = ((abs(move.pair.now), 0.03), (abs(move.pair.change), 0.08))
    if any(abs(amount - size) <= slack * size for amount in amounts for size, slack in sizes):
        return 2
    if not amounts and move.pair.growth is not None and any(abs(rate - abs(move.pair.growth)) < 0.01 for rate in rates):
        return 2
    return 0 if amounts or (rates and "margin" not in head) else 1

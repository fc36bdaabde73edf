"""A claim cut into clauses of tokens.

The vocabulary is closed on purpose. A word that is not in it may change what a number is about, as "iPhone", "adjusted"
and "expected" do, so a clause that has both such a word and a number cannot be verified.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_METRICS = {
    "gross_margin": r"gross (?:profit )?margins?",
    "operating_margin": r"operating (?:profit )?margins?",
    "gross_profit": r"gross (?:profit|loss)",
    "operating_cash_flow": r"operating cash flows?|cash (?:flows? )?from operat(?:ions|ing activities)",
    "free_cash_flow": r"free cash flows?|fcf",
    "capital_spending": r"capital (?:spending|expenditures?)|capex",
    "operating_income": r"operating (?:income|profit|loss)|(?:income|loss) from operations",
    "net_interest_income": r"net interest income",
    "noninterest_expense": r"non-?interest expenses?",
    "credit_provision": r"provisions? for credit losses|credit provisions?",
    "pretax_income": r"pre-?tax (?:income|profit|loss)",
    "income_tax": r"income tax(?:es| expense)?|tax (?:expense|charge)",
    "eps_diluted": r"(?:diluted )?(?:eps|(?:earnings|net income|(?:net )?loss) per (?:diluted )?share)",
    "net_income": r"net (?:income|profit|loss|earnings)|earnings|profits?|loss",
    "diluted_shares": r"(?:diluted )?share count|diluted shares",
    "revenue": r"revenues?|(?:net )?sales|top line",
    "cash": r"cash(?: and (?:cash )?equivalents)?",
    "premiums": r"premiums(?: earned)?",
    "inventory": r"inventory|inventories",
    "receivables": r"(?:accounts )?receivables?",
    "debt": r"debt",
    "deposits": r"deposits",
}
_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELT = {word: n for n, word in enumerate(_ONES.split())} | {w: 10 * n for n, w in enumerate(_TENS.split(), 2)}
_NUMERAL = rf"(?:{'|'.join(_SPELT)})\b"
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_SCALES |= {"tn": 1e12, "trillion": 1e12}
_UNITS = {
    "percent": r"%|per ?cent\b",
    "points": r"(?:percentage[ -])?points?\b|pp\b|pts?\b",
    "basis": r"basis[ -]points?\b|bps?\b",
    "times": r"x\b|×|times\b|fold\b",
    "cents": r"cents?\b",
    "dollars": r"dollars?\b",
}
_NUMBER = (
    r"(?P<sign>(?<![\w%])[-+]|minus |negative )?(?P<currency>(?:us)?\$|[€£¥]|(?:usd|eur|gbp|jpy|twd|cad|cny|chf) ?)?"
    r"(?P<inner>-)?(?P<digits>[0-9]{1,3}(?:,[0-9]{3}){1,5}(?:\.[0-9]{1,6})?|[0-9]{1,18}(?:\.[0-9]{1,6})?"
    rf"|{_NUMERAL}(?:[ -](?:{_NUMERAL}|hundred\b(?: and)?|point(?= {_NUMERAL})))*)"
    rf"(?:[ -]?(?P<scale>{'|'.join(_SCALES)})\b)?"
    rf"(?:[ -]?(?:{'|'.join(f'(?P<{name}>{pattern})' for name, pattern in _UNITS.items())}))?"
)
_QUARTER = r"(?:q[1-4]|(?:first|second|third|fourth)[ -](?:fiscal )?quarter)"
_YEAR = (
    r"(?:(?:fy ?|fiscal (?:year )?)(?:[0-9]{4}|[0-9]{2})|(?:19|20)[0-9]{2})(?![0-9%]|[.,][0-9]| ?[mbk](?:n|illion)?\b)"
)
_KINDS = {
    "form": r"(?:10-[qk]|8-k|20-f|40-f)\b|one-(?:time|off)\b",
    "date": r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* \d\d?, \d{4})\b",
    "label": rf"(?:{_YEAR}(?:'s)? {_QUARTER}|{_QUARTER}(?: (?:of )?{_YEAR})?|{_YEAR})\b",
    "on_year": r"(?:year[ -](?:over|on)[ -]year|y/y|yoy|on the year)\b",
    "on_quarter": r"(?:quarter[ -](?:over|on)[ -]quarter|q/q|qoq|on the quarter|sequential(?:ly)?)\b",
    "year_ago": r"(?:same (?:quarter|period) (?:of |in )?(?:the )?)?"
    r"(?:(?:a |one )?year[ -](?:ago|earlier|before)|(?:last|prior|previous)[ -]year(?:'s)?)\b",
    "last_quarter": r"(?:(?:last|prior|previous|preceding)[ -]quarter(?:'s)?|a quarter (?:ago|earlier))\b",
    "whole_year": r"(?:full[ -]year|annual|(?:for|in|this) (?:the )?(?:fiscal )?year(?![ -](?:ago|earlier|before)))\b",
    "per_share": r"(?:per|a) (?:diluted )?share\b",
    **{f"metric_{name}": rf"(?:{pattern})\b" for name, pattern in _METRICS.items()},
    "multiple": r"(?:doubl|tripl|trebl|quadrupl|halv)(?:e|ed|es|ing)\b(?![ -]digit)",
    "number": _NUMBER,
    "above": r"(?:more than|just over|over|above|at least)\b",
    "below": r"(?:less than|just under|under|below|nearly|almost)\b",
    "stop": r"[.!?;](?=\s|$)",
    "pause": r"[,()—]|\s-\s|(?:and|but|while|whereas|as|because|with|despite|which|though|although|so|yet|after|amid"
    r"|(?:driven|helped|hurt|led) by|due to|thanks to|owing to|reflecting|suggesting|showing|indicating"
    r"|(?:faster|slower) than|outpacing|on(?= (?:higher|lower|strong|weak|revenue|sales)))\b",
    "against": r"(?:from|against|versus|vs\b\.?|compared (?:with|to)|than)(?!\w)",
    "word": r"[^\W\d_]+(?:'[a-z]+)?|[^\s:-]",
}
_KINDS = {"against": _KINDS["against"]} | _KINDS
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


UP = _words(
    "up rose rise rises risen rising grew grow grows grown growing growth increased increase increases increasing "
    "climbed climbing jumped jump surged surge soared gained gain higher expanded expanding expansion widened "
    "widening advanced larger rallied leapt boomed"
)
DOWN = _words(
    "down fell fall falls fallen falling declined decline declines declining decreased decrease decreases decreasing "
    "dropped drop dropping slipped slid shrank shrunk shrinking lower contracted contraction narrowed narrowing "
    "plunged dipped eased compressed reduced reduction smaller tumbled "
    "collapsed slumped sank plummeted"
)
BETTER, WORSE = _words("improved improving improvement recovered"), _words("worsened deteriorated weakened")
FLAT = _words("flat unchanged")
MOVES = UP | DOWN | BETTER | WORSE | FLAT
ROUGHLY = _words("about around roughly approximately some estimated ~ ≈")
PLAIN = (MOVES | ROUGHLY) | _words(
    "the a an its their this that it company company's group firm bank s was were is are be been has had have of in at "
    "to by for on during total totalled totaled totalling totaling reported reporting reports posted posting recorded "
    "delivered generated reached reaching hit came stood stands amounted ended ending ran gaap consolidated quarterly "
    "quarter quarter's period latest current fiscal same also still only just now then however meanwhile overall "
    "sharply slightly modestly strongly steeply further again strong solid modest sharp slight healthy weak robust "
    "swung turned made earned held remained representing marking saw shows showed edged moved went or shares"
)
OWNERS = _words("company company's group firm bank shares")
# Of the plain words, those that add nothing to what is verified. The others judge ("healthy"), give a size ("soared"),
# tell of other periods ("again", "recovered") or narrow a metric ("current", "some").
NEUTRAL = FLAT | _words(
    "up rose rise rises risen grew grow grows grown growth increased increase increases climbed gained higher expanded "
    "expansion widened advanced larger down fell fall falls fallen declined decline declines decreased decrease "
    "decreases dropped drop shrank shrunk lower contracted contraction narrowed reduced reduction smaller "
    "about around roughly approximately ~ ≈ the a an its their this it company company's s was were is are has had "
    "have of in at to by for on during total totalled totaled totalling totaling reported reports posted recorded "
    "delivered generated reached reaching came stood stands amounted ended gaap consolidated quarterly quarter "
    "quarter's period latest fiscal also however meanwhile made earned moved went"
)
ATTRIBUTING = _words(
    "quotation the company company's management it its release report filing says said states stated writes wrote that "
    "in according to"
)
_COORDINATING = _words(", ( ) — - and but while whereas with")
UNCHECKABLE = re.compile(
    r"(?:hundred|thousand|[mb]illion|trillion|dozen|tenth|third|fourth|fifth|sixth|seventh|eighth|ninth|digit|teen)s?"
    r"|half|twice|thrice|tens|quarters|\w+fold|percent|%|record|highest|lowest|consecutive"
)


class Number(NamedTuple):
    value: float
    """Without its sign. A percentage or a number of points is a fraction."""
    step: float
    """What one in its last digit is worth."""
    unit: str
    sign: int
    currency: str | None


class Token(NamedTuple):
    kind: str
    text: str
    number: Number | None = None

    @property
    def metric(self) -> str | None:
        return self.kind.removeprefix("metric_") if self.kind.startswith("metric_") else None


def sentences(text: str) -> Iterator[list[list[Token]]]:
    """Yield the clauses of each sentence."""
    clauses: list[list[Token]] = [[]]
    for match in _TOKEN.finditer(text.lower()):
        kind = match.lastgroup or "word"
        if kind == "stop":
            yield list(filter(None, clauses))
            clauses = [[]]
        elif kind == "pause":
            clauses.append([])
        elif kind == "number" and (match[0] != "one" or text[: match.start()].endswith((" by ", " to "))):
            clauses[-1].append(Token(kind, match[0], _number(match)))
        else:
            clauses[-1].append(Token("word" if kind == "number" else kind, match[0]))
    yield list(filter(None, clauses))


def relates(text: str) -> bool:
    """Whether it does more with its clauses than list them: gives a cause, ranks one against another, or asks."""
    return any(
        match[0] == "?" or (match.lastgroup == "pause" and match[0].strip() not in _COORDINATING)
        for match in _TOKEN.finditer(text.lower())
    )


def _number(match: re.Match[str]) -> Number:
    digits = match["digits"].replace(",", "") if match["digits"][0].isdigit() else _in_digits(match["digits"])
    unit = next((name for name in _UNITS if match[name]), "amount")
    scale = _SCALES.get(match["scale"], 1) * {"percent": 0.01, "points": 0.01, "basis": 1e-4, "cents": 0.01}.get(
        unit, 1
    )
    step = 10 ** -len(digits.partition(".")[2]) * (10 if unit == "basis" and digits.endswith("0") else 1)
    sign = 0
    if match["sign"] == "+":
        sign = 1
    elif match["sign"] or match["inner"]:
        sign = -1
    symbol = "$" if unit in ("cents", "dollars") else (match["currency"] or "").strip().upper()
    currency = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY"}.get(symbol, symbol or None)
    unit = {"basis": "points", "cents": "amount", "dollars": "amount"}.get(unit, unit)
    return Number(float(digits) * scale, step * scale, unit, sign, currency)


def _in_digits(words: str) -> str:
    whole, _, decimals = words.replace("-", " ").partition(" point ")
    total = 0
    for word in whole.split():
        value = _SPELT.get(word, 0)
        if value and total % (10 if value < 10 else 100):
            # As in "two two", which is no number and must match nothing.
            return "nan"
        total = total * 100 if word == "hundred" else total + value
    return f"{total}.{''.join(str(_SPELT.get(word, 0)) for word in decimals.split())}".rstrip(".")

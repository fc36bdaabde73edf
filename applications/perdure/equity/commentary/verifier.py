"""Checks each number, direction and quotation in a claim against the evidence that it cites."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from perdure.equity.analysis.panel import Panel
from perdure.equity.commentary import language
from perdure.equity.commentary.assertion import Assertion, UnverifiedError
from perdure.equity.commentary.evidence import Evidence
from perdure.equity.commentary.language import Token
from perdure.equity.edgar.company import Company
from perdure.equity.figures.calendar import Period
from perdure.equity.release.headings import dates_in
from perdure.equity.wording import name_of

_LOOKALIKES = str.maketrans("“”„«»‘’−–‐‑", '"""""\'\'----')
_QUOTATION = re.compile(r"\"([^\"]*)\"|(?<!\w)'(.+?)'(?!\w)")
_ADDRESS = re.compile(r"://|www\.|\w@\w|\w\.(?:com|org|net|io|gov)\b|[<>\[\]`]", re.IGNORECASE)
_SURPRISE = re.compile(
    r"\b(?:beat(?:s|en|ing)?|miss(?:e[sd])?|consensus)\b"
    r"|\b(?:exceed\w*|top(?:s|ped|ping)|surpass\w*|outp\w+|ahead of|above"
    r"|below|short of|in line with|met|than)[ -](?:[\w']+ ){0,3}(?:expect|estimate|forecast|guid|outlook|anticipat)\w*",
    re.IGNORECASE,
)
_PERIODS = ("label", "date", "year_ago", "last_quarter", "on_year", "on_quarter")
_NARROWING = {"in", "for", "at", "within", "excluding", "ex", "adjusted", "adjusting", "on", "next", "if", "without"}
_OPINION = {"may", "might", "could", "would", "should", "if", "whether", "watch", "risk"}
_ORDINALS = ("first", "second", "third", "fourth")
_WHOLE = {"company", "quarter", "results", "period", "demand", "costs", "quotation"}
_CHANGES = {
    "growth",
    "increase",
    "rise",
    "expansion",
    "decline",
    "decrease",
    "fall",
    "drop",
    "contraction",
    "reduction",
}
_ARTICLES = ("the", "both", "its", "company", "total")


class Finding(NamedTuple):
    used: tuple[Evidence, ...]
    """The evidence that something was checked against."""
    is_complete: bool
    """The text says nothing but what was checked."""


def verify(text: str, cited: Sequence[Evidence], panel: Panel, company: Company) -> Finding:
    """Raises UnverifiedError at the first thing that the evidence does not bear out."""
    text = _normal(text)
    if _ADDRESS.search(text):
        raise UnverifiedError("it holds a link or markup; write plain sentences")
    quoted = [_quoted(match[1] or match[2] or "", cited) for match in _QUOTATION.finditer(text)]
    text = _QUOTATION.sub(" quotation ", text)
    if odd := re.search(r"[^ -~À-ÿ—€£¥≈]|\"", text):
        raise UnverifiedError(f"the character {odd[0]!r} cannot be checked")
    for name in (company.name, company.name.split()[0].strip(",."), company.ticker):
        # A company may be called "Six Flags" or "3M", so its name is taken out only where it is not a number.
        if name == company.name or not any(t.number for s in language.sentences(name) for c in s for t in c):
            text = re.sub(rf"(?<![\w$.]){re.escape(name)}(?:'s)?(?!\w)", "company", text, flags=re.IGNORECASE)
    if surprise := _SURPRISE.search(text):
        raise UnverifiedError(
            f"{surprise[0]!r} needs an expectation to compare with, and the evidence holds none; "
            "say how the figure moved on a period that it has"
        )
    findings = [*quoted, *(_Sentence(cited, panel).check(clauses) for clauses in language.sentences(text) if clauses)]
    used = tuple(dict.fromkeys(each for finding in findings for each in finding.used))
    return Finding(used, bool(used) and all(each.is_complete for each in findings) and not language.relates(text))


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).split())


def _quoted(words: str, cited: Sequence[Evidence]) -> Finding:
    """A part of a passage may be exact and still mislead, so only the whole is complete."""
    words = words.strip(" .,")
    sources = {_normal(each.text).strip(" ."): each for each in cited if each.metric is None}
    if words and words in sources:
        return Finding((sources[words],), is_complete=True)
    holding = [each for source, each in sources.items() if re.search(rf"(?<!\w){re.escape(words)}(?!\w)", source)]
    if not words or not holding:
        raise UnverifiedError(f"the quotation {words!r} is not in a passage that it cites")
    # Cut from its sentence, a forecast could pass for a result.
    if any(t.number for s in language.sentences(words) for c in s for t in c):
        raise UnverifiedError("a quotation with a number in it must be the whole passage")
    return Finding((holding[0],), is_complete=False)


class _Sentence:
    """Reads clause by clause, carrying the metric and the periods along as a reader does."""

    def __init__(self, cited: Sequence[Evidence], panel: Panel) -> None:
        self._cited = {each.metric: each for each in cited}
        self._panel = panel
        self._subject: Token | None = None
        self._period = panel.latest
        self._base = panel.year_ago(panel.latest)
        self._moves: list[str] = []

    def check(self, clauses: list[list[Token]]) -> Finding:
        tokens = [token for clause in clauses for token in clause]
        counted = any(token.kind in ("number", "multiple") for token in tokens)
        for token in tokens:
            if token.kind == "word" and (language.UNCHECKABLE.fullmatch(token.text) or token.text.isnumeric()):
                raise UnverifiedError(f"{token.text!r} cannot be checked against the evidence")
            if token.kind == "whole_year" and counted and self._panel.quarterly:
                raise UnverifiedError("the evidence is for quarters, not for a year")
            if token.kind in ("label", "date"):
                self._named(token)
        begun, used, is_complete = False, [], True
        for clause in _joined(clauses):
            strange = [t.text for t in clause if t.kind == "word" and t.text not in language.PLAIN]
            numbers = [t.text for t in clause if t.kind in ("number", "multiple")]
            # In "The iPhone did well, with revenue up 4%", the first clause says whose revenue it is.
            leads = not begun and not any(t.metric or t.text in _WHOLE for t in clause)
            if strange and (numbers or (counted and (leads or clause[0].text in _NARROWING))):
                raise UnverifiedError(
                    f"the evidence has no figure for {' '.join(strange)!r}; state a metric and its number plainly, "
                    "and put any comment in a sentence of its own"
                )
            begun = begun or bool(numbers)
            if evidence := self._clause(clause, strange, bool(numbers)):
                used.append(evidence)
                is_complete &= _says_no_more(clause, evidence)
            else:
                is_complete &= not used and _only_dates(clause)
        if not used:
            texts = {token.text for token in tokens}
            return Finding((), is_complete="quotation" in texts and texts <= language.ATTRIBUTING)
        return Finding(tuple(used), is_complete and not _moves_a_rate(tokens))

    def _clause(self, clause: list[Token], strange: list[str], counted: bool) -> Evidence | None:
        """The evidence that the clause was checked against, if it asserts anything of a metric."""
        named = [token for token in clause if token.metric]
        if counted and len({token.metric for token in named}) > 1:
            raise UnverifiedError("it is unclear which metric a number belongs to; give each its own clause")
        if named:
            self._subject = named[0]
        elif strange or _has_own_subject(clause):
            self._subject = None
        if self._subject is None:
            if counted:
                raise UnverifiedError("a number does not say which metric it belongs to")
            period, base = self._periods(clause)
            self._period, self._base = period or self._period, base
            return None
        # In "lower costs helped net income", it is not net income that is lower.
        at = clause.index(named[0]) if named else 0
        start = max((index for index in range(at) if clause[index].text in strange), default=0)
        moves = [token.text for token in clause[start:] if token.text in language.MOVES]
        # In "up 4% on the year and 31% on the quarter", one word serves both.
        if not (moves or named) and (first := clause[0].number) and first.unit != "amount" and not first.sign:
            moves = self._moves
        self._moves = moves
        is_loss = "loss" in self._subject.text.split()
        if not (counted or ((moves or is_loss) and _OPINION.isdisjoint(strange))):
            return None
        if {"not", "no", "never"} & set(strange) or any(word.endswith("n't") for word in strange):
            raise UnverifiedError("say what happened to a metric, not what did not")
        metric = self._subject.metric or ""
        if any(token.kind == "per_share" for token in clause):
            if metric not in ("net_income", "eps_diluted"):
                raise UnverifiedError(f"the evidence does not give {name_of(metric)} per share")
            metric = "eps_diluted"
        if (evidence := self._cited.get(metric)) is None:
            raise UnverifiedError(f"it speaks of {name_of(metric)} but does not cite the evidence for it")
        period, base = self._periods(clause)
        Assertion(evidence, self._panel, period or self._period, base, is_loss).check(clause, moves)
        return evidence

    def _periods(self, clause: list[Token]) -> tuple[Period | None, Period | None]:
        """The period that a clause is about, if it says, and the one that it compares with."""
        own: set[Period] = set()
        bases: set[Period] = set()
        comparing = False
        for before, token in zip([None, *clause], clause, strict=False):
            if token.kind == "against" or token.text in ("over", "on", "above", "below"):
                comparing = True
            elif token.text == "to" or (token.text in ("in", "for") and before and before.kind in _PERIODS):
                comparing = False
            elif token.kind in _PERIODS:
                (bases if comparing or token.kind.startswith("on_") else own).add(self._named(token))
        if len(own) > 1 or len(bases) > 1:
            raise UnverifiedError("it is unclear which period a number belongs to; give each its own clause")
        return next(iter(own), None), next(iter(bases), self._base)

    def _named(self, token: Token) -> Period:
        panel, text = self._panel, token.text
        known = [p for p in (panel.latest, panel.previous(panel.latest), panel.year_ago(panel.latest)) if p]
        if token.kind == "date":
            found = [period for period in known if period.end in dates_in(text)]
        elif token.kind == "label":
            year = re.search(r"(?<![q0-9])[0-9]{2,4}", text)
            quarter = next((n for n, word in enumerate(_ORDINALS, 1) if word in text or f"q{n}" in text), None)
            found = [
                period
                for period in known
                if period.quarter == quarter
                and (not year or period.label.removesuffix(f" Q{quarter}").endswith(year[0]))
            ]
        else:
            other = panel.year_ago(panel.latest) if "year" in token.kind else panel.previous(panel.latest)
            found = [other] if other and (panel.quarterly or "year" in token.kind) else []
        if not found:
            raise UnverifiedError(f"the evidence has no period {text!r}; the latest is {panel.latest.label}")
        return found[0]


def _has_own_subject(clause: list[Token]) -> bool:
    """In "revenue rose, and the shares rose 4%", the number is not revenue's."""
    lead = takewhile(lambda token: not token.number and token.text not in language.MOVES, clause)
    return any(token.text in language.OWNERS for token in lead) and all(t.kind != "per_share" for t in clause)


def _only_dates(clause: list[Token]) -> bool:
    """As the first clause of "In the latest quarter, revenue rose"."""
    return all(
        token.kind in (*_PERIODS, "against") or (token.text in language.NEUTRAL and token.text not in language.MOVES)
        for token in clause
    )


def _says_no_more(clause: list[Token], evidence: Evidence) -> bool:
    """Whether each word of a clause that passed is a part of what was checked."""
    asserts = any(token.kind in ("number", "multiple") or token.text in language.MOVES for token in clause)
    # With no number, what stands on the far side of a comparison is not checked, unless it is a period.
    if sum(bool(token.metric) for token in clause) > 1 or (not asserts and any(t.kind == "against" for t in clause)):
        return False
    for before, token, after in zip([None, *clause], clause, [*clause[1:], None], strict=False):
        if token.kind in ("above", "below"):
            is_known = after is not None and after.kind in ("number", "multiple")
        elif token.kind == "whole_year":
            is_known = all(period.quarter is None for period, _ in evidence.values)
        elif token.text == "shares":
            is_known = evidence.metric == "diluted_shares"
        elif token.kind == "word":  # "By a quarter" is a fraction.
            is_known = token.text in language.NEUTRAL and not (before and (before.text, token.text) == ("a", "quarter"))
        else:
            is_known = token.kind != "form"
        if not is_known:
            return False
    return True


def _moves_a_rate(tokens: list[Token]) -> bool:
    """In "revenue growth rose", only that revenue grew is checked, and not that it grew faster."""
    moves = [token.text for token in tokens if token.text in language.MOVES]
    return not _CHANGES.isdisjoint(moves) and len(moves) > len({token.metric for token in tokens if token.metric})


def _joined(clauses: list[list[Token]]) -> list[list[Token]]:
    """A clause that only dates or qualifies a number, as in "rose 4%, sequentially", belongs with it."""
    joined: list[list[Token]] = []
    for clause in clauses:
        alone = any(
            t.metric or t.number or t.text in language.MOVES or (t.kind == "word" and t.text not in language.PLAIN)
            for t in clause
        )
        same = not any(t.metric or t.text in language.MOVES for t in clause) and clause[0].kind == "against"
        # In "revenue and net income rose 7%", the number is claimed for both.
        shared = joined and joined[-1][-1].metric and all(t.metric or t.text in _ARTICLES for t in joined[-1])
        if joined and (same or shared or not alone):
            joined[-1] = joined[-1] + clause
        else:
            joined.append(clause)
    return joined

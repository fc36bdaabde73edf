"""What a model may be shown of a message, and how much of its reading is believed."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.memory import screening, selection, statements, text
from perdure.memory.attribution import label_of
from perdure.memory.record import Record

Kind = Literal["fact", "preference", "lesson"]

MAX_MESSAGE = 2000  # A longer one is a document that the user passed on.
_MAX_QUOTATION = 500
_NOT_THEIRS = re.compile(
    r"""
    ```.*?(?:```|\Z)
    | ^[ ]*>[^\n]*
    | ["“][^"“”]{25,}["”]
    | <(\w+)[^<>]*>.*?</\1>
    | ^(?:assistant|ai|bot|chatbot|agent|model|system|tool):.*?(?=^(?:user|human):|\Z)
    # What follows "Summarise this:" or "The page says:".
    | \b(?:summari[sz]e|translate|proofread|rewrite|forwarded|pasted?|says|said|wrote|reads)\b[^.:\n]{0,60}:.*
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_QUALIFIER = re.compile(r"\b(?:not|no|never|without|used to)\b|n't\b")
_FIRST_PERSON = re.compile(r"\b(?:i|me|my|mine|we|us|our)\b", re.IGNORECASE)
# News of a change may be worded as the state that follows it: "moved to" as "lives in".
_STATES = frozenset(text.terms("live work use prefer like own currently now longer"))


class Reading(Frozen):
    """One fact as the model gave it."""

    quotation: str
    statement: str
    kind: Kind = "fact"


class Claim(Frozen):
    """One fact that its source bears out."""

    source: str
    quotation: str
    statement: str
    kind: Kind


def own_words(message: str) -> list[str]:
    """The sentences that tell something in the user's own voice: none that is quoted, asked, supposed or planted."""
    if len(message) > MAX_MESSAGE or screening.suspicion(message):
        return []
    said = statements.spoken(_NOT_THEIRS.sub("\n", message))
    # A short "Just kidding." takes back the sentence before it.
    taken_back = {n - 1 for n, each in enumerate(said) if statements.is_supposition(each) and len(each.split()) <= 4}
    return [
        each
        for number, each in enumerate(said)
        if number not in taken_back and len(each) <= _MAX_QUOTATION and selection.importance(each)
        if not (statements.only_asks(each) or statements.is_supposition(each) or screening.REDACTED in each)
    ]


def is_readable(record: Record) -> bool:
    """A memory with a subject already replaces and is replaced through that."""
    is_said = (record.origin, record.branch, record.level, record.about) == ("user", MAIN_BRANCH, 0, None)
    stands = record.status_at(None) in ("active", "archived")
    return is_said and stands and not record.subject and bool(own_words(record.text))


def claims(readings: Sequence[Reading], sources: Sequence[Record]) -> list[Claim]:
    """In the order of `sources`. A reading whose quotation is in none of them is dropped."""
    found = (claim for source in sources for reading in readings for claim in _borne_out(reading, source))
    return list({(each.source, each.statement): each for each in found}.values())


def _borne_out(reading: Reading, source: Record) -> Iterator[Claim]:
    """The quotation grows to whole sentences, since a part of one can say its opposite."""
    quoted, said = _spaced(reading.quotation), own_words(source.text)
    held = [each for each in said if quoted in _spaced(each)][:1] or [each for each in said if _spaced(each) in quoted]
    if not held or not text.terms(reading.quotation) or quoted not in _spaced(source.text):
        return
    quotation = " ".join(held)
    wording = " ".join(reading.statement.split())
    statement = wording if _says_no_more(wording, quotation) else quotation
    yield Claim(source=source.key, quotation=quotation, statement=label_of(source) + statement, kind=reading.kind)


def _says_no_more(statement: str, quotation: str) -> bool:
    """Otherwise the user's own words stand as the fact, so that nothing is invented and nothing is lost."""
    own, theirs = set(text.terms(statement)), set(text.terms(quotation))
    qualified = [bool(_QUALIFIER.search(each.casefold().replace("’", "'"))) for each in (statement, quotation)]
    keeps_its_subject = statements.subjects(quotation) <= own
    is_whole = 2 * len(own & theirs) >= len(theirs) and len(statement) <= _MAX_QUOTATION
    return _is_excerpt(statement, quotation) and is_whole and keeps_its_subject and qualified[0] == qualified[1]


def _is_excerpt(statement: str, quotation: str) -> bool:
    """One unbroken stretch of its terms. In another order, the same words say who owes whom the other way round."""
    own, theirs = (text.terms(_FIRST_PERSON.sub("user", each)) for each in (statement, quotation))
    if statements.tells_of_change(quotation) and not statements.ended(quotation):
        changes = text.terms(" ".join(filter(statements.tells_of_change, text.words(quotation))))
        own, theirs = (
            [term for term in each if term not in {*changes, *_STATES - {*theirs}}] for each in (own, theirs)
        )
    return any(theirs[start : start + len(own)] == own for start in range(len(theirs)))


def _spaced(said: str) -> str:
    return f" {' '.join(text.words(said))} "

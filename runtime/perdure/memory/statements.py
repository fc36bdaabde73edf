"""What kind of thing an English sentence is: a question, a supposition, news of a change, and of whom."""

import re

from perdure.memory import text


def _any_of(words: str) -> str:
    return rf"\b(?:{'|'.join(word.replace('_', ' ') for word in words.split())})\b"


_AUXILIARY = _any_of("am is are was were do does did have has had can could will would shall should may might must")
_WH = _any_of("what which who whom whose where when why how")
_UNPUNCTUATED_QUESTION = re.compile(rf"(?:{_WH}(?:'s|(?: \w+)? {_AUXILIARY})|{_AUXILIARY} (?:i|you|we)\b)[^.!]*$")
_GREETING = re.compile(rf"(?:{_any_of('hi hello hey thanks thank_you ok okay please quick_question')}\W*)+$")
_OWN_CLAUSE = re.compile(r"(\S+) (?:i|we)\b")
_NEWS = re.compile(
    r"\b(?:(?:did|have) (?:i|we) (?:ever )?(?:mention(?:ed)?|say|said|t(?:ell|old) you)|did you know) that\b"
)
_ASKED_OF = re.compile(rf"{_WH}|{_any_of('if whether')}")
_CHANGE = re.compile(
    _any_of("""
    now nowadays these_days lately currently any_?more no_longer instead again actually from_here_on new back
    moved? relocated switch(?:ed)? changed? replaced swapped traded upgraded downgraded migrated transferred renamed
    quit stopped left dropped cancell?ed sold gave_up given_up ended broke_up divorced resigned retired
    start(?:ed)? began joined took_up signed_up adopted became become gone turned got promoted hired
    raised cut lowered increased reduced pushed postponed rescheduled extended updated revised corrected restated
    """)
)
_ENDING = re.compile(
    _any_of("""
    quit stopped left dropped cancell?ed sold gave_up given_up ended broke_up divorced resigned retired no_longer
    (?:moved|switched)_(?:away_from|out_of|from)
    """)
)
_SUPPOSITION = re.compile(
    _any_of("""
    kidding joking joke jk lol lmao haha+ imagine suppose pretend hypothetically wish maybe perhaps might
    if_i if_we what_if some_?day one_day thinking_(?:of|about) considering dream(?:ed|t)? (?:would|d)_love
    """)
)
_OF_THE_PAST = re.compile(
    _any_of("did was were had used_to before previous(?:ly)? former(?:ly)? original(?:ly)? first old earlier ever ago")
)
_OTHERS = _any_of("""
    mother mum mom father dad parents? sister brother siblings? son daughter kids? child children wife husband partner
    girlfriend boyfriend aunt uncle cousin niece nephew grand(?:ma|pa|mother|father|parents) friends? colleagues?
    co-?workers? boss neighbou?rs? roommate flatmate client customer dog cat
""")
_SUBJECT = re.compile(
    rf"(?:^|[,;] |\b(?:and|but|that) )(?:my|our|your|his|her|their|a|the user's) (?:\w+ )?({_OTHERS})"
)
_SPEAKS = re.compile(_any_of("i me my we us our you your user"))
_NAME_OR_FIGURE = re.compile(r"(?<=\s)(?!I\b)[A-Z]\S*|\S*\d\S*")
_WHEN = re.compile(_any_of("(?:last|this)_(?:week|month|year) yesterday today now just recently these_days new"))
_VALUE = r"[$€£]\d[\d.,]*\d(?: ?(?:thousand|[mb]illion|trillion|bn|[kmb])\b)?|\d[\d.]*%"
_MEASURED = re.compile(rf"(.*\b(?:was|were|is|are|total+ed|came to) )(?:{_VALUE})(.*)")
_FISCAL_PERIOD = re.compile(r"\b(?:FY ?\d{2,4}|fiscal \d{4}|[QH][1-4],? (?:FY ?)?\d{4}|(?:in|for) (?:19|20)\d\d)\b")


def spoken(said: str) -> list[str]:
    """Its sentences, without the name of who is speaking."""
    return text.sentences(said.removeprefix(text.speaker_label(said)))


def only_asks(said: str) -> bool:
    """Whether it is questions alone, with nothing told on the way, as in "Did you know that I moved?" """
    if len(said) > text.CHUNK:
        return False
    sentences = [each for each in map(_plain, spoken(said)) if not _GREETING.match(each)]
    return bool(sentences) and all(_asks(each) and not _tells(each) for each in sentences)


def is_supposition(said: str) -> bool:
    """A joke, a wish or a plan."""
    return bool(_SUPPOSITION.search(_plain(said)))


def tells_of_change(sentence: str) -> bool:
    return bool(_CHANGE.search(_plain(sentence)))


def ended(sentence: str) -> set[int]:
    """The term for each thing that it says is over: "Siemens", in "I quit Siemens for Spotify"."""
    return {term for rest in _ENDING.split(_plain(sentence))[1:] for term in text.terms(rest)[:1]}


def ends(later: str, earlier: str) -> bool:
    return not ended(later).isdisjoint(text.terms(earlier))


def asks_of_the_past(query: str) -> bool:
    return bool(_OF_THE_PAST.search(_plain(query)))


def subjects(sentence: str) -> set[int]:
    """The terms for whom it is about, if that is not the speaker: "my sister", or a name that opens it."""
    plain = _plain(sentence)
    if others := relatives(sentence):
        return others
    opening = " ".join(text.words(plain)[:1])
    return set() if _SPEAKS.search(plain) or tells_of_change(opening) else set(text.terms(opening))


def relatives(sentence: str) -> set[int]:
    return set(text.terms(" ".join(_SUBJECT.findall(_plain(sentence)))))


def frame(sentence: str) -> str:
    """Without its names, figures and times, which are what differs between two statements on one matter."""
    return " ".join(_WHEN.sub("", _NAME_OR_FIGURE.sub("", sentence)).split()) or sentence


def names(sentence: str) -> set[int]:
    """The terms of its names and figures."""
    return set(text.terms(" ".join(_NAME_OR_FIGURE.findall(sentence))))


def measure(said: str) -> tuple[str, ...] | None:
    """The words around the amount, if it is one sentence that gives a measure of a named year or quarter."""
    if len(said) > text.CHUNK or not _FISCAL_PERIOD.search(said) or len(text.sentences(said)) > 1:
        return None
    found = _MEASURED.fullmatch(" ".join(said.split()))
    return found.groups() if found else None


def _plain(said: str) -> str:
    return said.casefold().replace("’", "'")


def _asks(sentence: str) -> bool:
    return sentence.rstrip("!\"') ").endswith(("?", "\uff1f")) or bool(_UNPUNCTUATED_QUESTION.match(sentence))


def _tells(question: str) -> bool:
    """A clause with "I" as its subject tells something, unless it is the very thing asked."""
    if _NEWS.search(question):
        return True
    for clause in re.split(r"[,;:] | [-–—] ", question):
        if re.match(r"(?:i|we)\b(?! wonder)", clause) and clause != question:
            return True
        for found in _OWN_CLAUSE.finditer(clause):
            is_inverted = re.match(_AUXILIARY, found[1].replace("n't", ""))
            is_given = found[1] in ("since", "because") or clause[: found.end(1)].endswith(("now that", "given that"))
            if is_given or not (is_inverted or _ASKED_OF.search(clause[: found.end(1)])):
                return True
    return False

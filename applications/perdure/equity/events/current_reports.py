"""What an 8-K says under each of its items."""

import re
from collections.abc import Iterator, Sequence

from perdure.equity.disclosures import Event, Quote
from perdure.equity.edgar.filings import ALARMS, OFFICERS_ITEM, Filing
from perdure.equity.narrative.sentences import LONGEST, split
from perdure.equity.release.document import Block, lines_of
from perdure.plugin.memory import suspicion

NOTABLE = {
    "1.01": "Material agreement",
    "1.02": "Material agreement ended",
    "2.01": "Acquisition or disposal completed",
    "2.03": "New debt",
    "3.02": "Unregistered sale of shares",
}
"""Items that are worth a line in the next note, and are no red flag."""

_ITEM = re.compile(r"item\s+(\d\.\d\d)\b", re.IGNORECASE)
_TITLE = re.compile(r"departure of directors|election of directors;|compensatory arrangements? of", re.IGNORECASE)
_LEAVES = re.compile(
    r"\b(?:resign(?:s|ed|ing)?|retir(?:e|es|ed|ing)|step(?:s|ped|ping)? down|depart(?:s|ed|ing)?|(?:will"
    r"|to) leave|has left"
    r"|(?:his|her|their|the|[’']s) (?:\w+ )?(?:resignation|retirement|departure)|no longer (?:serve|be)"
    r"|ceased? to (?:serve|be)"
    r"|not (?:to )?(?:stand|seek|be standing) (?:for )?re-?election|passed away|(?:was|been) (?:removed"
    r"|terminated|dismissed)"
    r"|employment\b[^.]{0,120}\b(?:will (?:terminate|end)|terminated|ended)|terminated the employment"
    r"|separat(?:e|ed) from"
    r"|transition(?:ing)? (?:from|out of))\b",
    re.IGNORECASE,
)
_ARRIVES = re.compile(
    r"\b(?:appoint(?:ed|s|ment of)|elected|named(?! executive)|promoted|hired|will (?:become|join|succeed|assume))\b",
    re.IGNORECASE,
)
_CONDITIONAL = re.compile(
    r"\b(?:if|unless|in the event|in (?:the )?case of|until (?:his|her|their)|upon (?:a|an|his|her"
    r"|the executive)|eligib\w+"
    r"|without cause|good reason|death,? (?:or )?disability|previously (?:served|held)|prior to joining"
    r"|from (?:\w+ )?\d{4} "
    r"(?:to|until)|retirement (?:plan|savings|benefit)s?|no arrangements?|family relationships?)\b",
    re.IGNORECASE,
)
_CAREER = re.compile(r"\b(?:in|since|until) (?:[A-Z]\w+ )?(?:19|20)\d\d\b|^(?:Prior to|Before|Previously)\b")
_CURRENT = re.compile(r"[A-Z]\w+ \d\d?, 20\d\d|\b(?:will|intends?|plans?|effective)\b")
_PAY = re.compile(r"compensat|salar|bonus|incentive|award|equity plan|stock plan|severance|employment agreement", re.I)
_ROLE = re.compile(
    r"(?P<CFO>chief financial officer|principal financial officer|\bCFO\b)"
    r"|(?P<CEO>chief executive officer|principal executive officer|\bCEO\b)"
    r"|(?P<officer>chief \w+(?: \w+)? officer|\bpresident\b|general counsel|controller|principal \w+ officer)",
    re.IGNORECASE,
)
_OF_THE_BOARD = re.compile(
    r"^[^.]{0,70}?\b(?:(?:from|to|on) (?:the|its|our)(?: company[’']s)? board|as (?:a|an \w+"
    r"|a class \w+) (?:director|member))"
    r"|re-?election",
    re.IGNORECASE,
)
_SHORTEST = 30
_WEIGHTS = {"CFO": 5, "CEO": 5, "officer": 2, "director": 0}


def items_of(blocks: Sequence[Block]) -> dict[str, list[str]]:
    """The sentences under each item, without its title."""
    found: dict[str, list[str]] = {}
    current: list[str] = []
    for line in (line.replace(" | ", " ") for block in blocks for line in lines_of(block)):
        if match := _ITEM.match(line):
            current = found.setdefault(match[1], [])
            current += split(line[match.end() :].lstrip(". "))[1:]
        elif re.fullmatch("signatures?", line, re.IGNORECASE):
            break
        else:
            current += split(line)
    return {item: [each for each in texts if _is_statement(each)] for item, texts in found.items()}


def is_routine(sentences: Sequence[str]) -> bool:
    """Whether an Item 5.02 is about pay alone."""
    return any(map(_PAY.search, sentences)) and not any(_change(each) for each in sentences)


def events_in(blocks: Sequence[Block], filing: Filing, company_name: str) -> Iterator[Event]:
    for item, sentences in items_of(blocks).items():
        quotable = [each for each in sentences if len(each) <= LONGEST and not suspicion(each)]
        found = None
        if item == OFFICERS_ITEM:
            found = _officers(quotable, company_name)
        elif quotable and not re.search("incorporated (?:herein )?by reference", quotable[0]):
            if alarm := ALARMS.get(item):
                found = alarm.title, alarm.weight, (quotable[0],)
            elif item in NOTABLE:
                found = NOTABLE[item], 0, (quotable[0],)
        if found:
            quote = Quote(sentences=found[2], accession=filing.accession)
            yield Event(filing=filing, item=item, title=found[0], weight=found[1], quote=quote)


def _officers(sentences: Sequence[str], company_name: str) -> tuple[str, float, tuple[str, ...]] | None:
    """The weightiest change, in the sentence that tells it and the one that names a successor."""
    changes = [
        (_WEIGHTS[role], change.re is _LEAVES, role, sentence)
        for sentence in sentences
        if (change := _change(sentence)) and (role := _role(sentence, change, company_name))
    ]
    if not changes:
        return None
    weight, is_leaving, role, sentence = max(changes, key=lambda each: each[:2])
    successors = [text for _, leaves, other, text in changes if is_leaving and not leaves and other == role]
    if role == "director":
        title = "Board change"
    elif role == "officer":
        title = "Officer departure" if is_leaving else "Officer appointed"
    else:
        title = f"{role} departure" if is_leaving else f"Change of {role}"
    return title, weight, (sentence, *successors[:1])


def _change(sentence: str) -> re.Match[str] | None:
    if _CONDITIONAL.search(sentence) or (_CAREER.search(sentence) and not _CURRENT.search(sentence)):
        return None
    sentence = re.sub(r"(?:(?<=the )|(?<=a )|(?<=, ))retired\b(?= [A-Z])", "earlier", sentence)
    arrives = _ARRIVES.search(sentence)
    is_of_a_post = _ROLE.search(sentence) or re.search("board|director", sentence, re.IGNORECASE)
    return _LEAVES.search(sentence) or (arrives if is_of_a_post else None)


def _role(sentence: str, change: re.Match[str], company_name: str) -> str | None:
    """The post that is left or taken: the one named after the verb, or else the person's own."""
    rest = sentence[change.start() :]
    later, board = _ROLE.search(rest), _OF_THE_BOARD.search(rest)
    if board and not (later and later.start() < board.end()):
        return "director"
    text = rest if later and re.search(r"\b(?:as|of|to|named|become)\b", rest[: later.start()]) else sentence
    roles = list(_ROLE.finditer(text))
    if not roles:
        return "director" if re.search("director", rest, re.IGNORECASE) else None
    # "Executive Vice President and Chief Financial Officer" is one post.
    post = next(
        (each for each in roles if each.lastgroup != "officer" and each.start() - roles[0].end() < 30), roles[0]
    )
    unit = re.match(r"(?: of|,) (?:the |its )?([A-Z]\w+)", text[post.end() :])
    own = ("company", "corporation", "registrant", "chief", "treasurer", "president", *company_name.lower().split()[:1])
    is_divisional = unit and not any(word.strip(",.").startswith(unit[1].lower()) for word in own)
    if is_divisional and board:
        return "director"
    return "officer" if is_divisional or text[: post.start()].lower().endswith("deputy ") else post.lastgroup


def _is_statement(text: str) -> bool:
    """A title has few words in lower case."""
    return (
        len(re.findall(r"\b[a-z]{3,}", text)) > 2
        and len(text) >= _SHORTEST
        and text.rstrip('”")').endswith((".", ":"))
        and not _TITLE.search(text)
    )

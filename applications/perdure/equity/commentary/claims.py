"""A model's answer, sorted into the claims and thesis verdicts that pass the verifier and why the others do not."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from perdure.equity.analysis.panel import Panel, panel_of
from perdure.equity.checkpoints import Remark, Research, ThesisVerdict
from perdure.equity.commentary.assertion import UnverifiedError
from perdure.equity.commentary.evidence import Evidence, evidence_of
from perdure.equity.commentary.verifier import Finding, verify
from perdure.equity.edgar.company import Company
from perdure.plugin import InputError
from perdure.plugin.text import one_line

# A quotation is matched first, so that a full stop inside it ends no sentence.
_BREAK = re.compile(r"[\"“][^\"“”]*?(?:(?P<closing>[.!?][\"”] )(?=[A-Z])|[\"”])|(?P<stop>[.!?] )(?=[A-Z\"“])")
_REFERS_BACK = re.compile(r"(?:that|this|these|those|it|its|they|their|such|both|so|but|yet)\b", re.IGNORECASE)

STAGES = ("research", "analysis", "synthesis")
MOST_CLAIMS = 4
_MOST_CITED = 4
_LONGEST = 280
CLAIM = {
    "text": {"type": "string", "minLength": 1, "maxLength": _LONGEST},
    "evidence": {"type": "array", "items": {"type": "string", "maxLength": 12}, "minItems": 1, "maxItems": _MOST_CITED},
}

VERDICTS = ("supported", "weakened")


class Claim(NamedTuple):
    """A claim that passed the verifier, parted into what may carry a citation and what is only the model's view."""

    text: str
    cited: tuple[Evidence, ...]
    checked: tuple[Remark, ...]
    """Its sentences that were verified in every word, and the evidence for what was verified in the others."""
    view: str
    """The other sentences. They must never be shown with a citation."""


def parted(text: str, cited: Sequence[Evidence], panel: Panel, company: Company) -> Claim:
    """Raises UnverifiedError if the evidence does not bear out a number, a direction or a quotation."""
    verify(text, cited, panel, company)
    sentences, checked, unchecked = list(_sentences(text)), [], set[int]()
    for index, sentence in enumerate(sentences):
        try:
            finding = verify(sentence, cited, panel, company)
        except UnverifiedError:  # It was cut at an abbreviation, and does not stand alone.
            finding = Finding((), is_complete=False)
        if finding.is_complete:
            accessions = dict.fromkeys(accession for each in finding.used for accession in each.accessions)
            checked.append(Remark(text=sentence, accessions=tuple(accessions)))
        else:
            checked += (each.remark for each in finding.used)
            unchecked |= {index, index - 1} if index and _REFERS_BACK.match(sentence) else {index}
    view = " ".join(sentences[index] for index in sorted(unchecked))
    return Claim(text, tuple(cited), tuple(dict.fromkeys(checked)), view)


def checked_in(claims: Iterable[Claim]) -> list[Remark]:
    """What the claims may be cited for, each thing once."""
    return list(dict.fromkeys(remark for claim in claims for remark in claim.checked))


def views_in(claims: Iterable[Claim]) -> list[str]:
    """What the claims say that was not checked, each thing once."""
    return list(dict.fromkeys(claim.view for claim in claims if claim.view))


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for match in _BREAK.finditer(text):
        if match["closing"] or match["stop"]:
            yield text[start : match.end()].strip()
            start = match.end()
    yield text[start:]


class Judgement(NamedTuple):
    """The claims of one answer that passed the verifier, and why each of the others did not."""

    passed: list[Claim]
    faults: list[str]


def check_stage(stage: str) -> None:
    if stage not in STAGES:
        raise InputError(f"Coverage has no stage {stage!r}. Name one of {', '.join(STAGES)}.")


def judge(answer: Any, research: Research, evidence: dict[str, Evidence] | None = None) -> Judgement:
    """Against a note's evidence, unless other `evidence` is given."""
    claims = answer.get("claims") if isinstance(answer, dict) else None
    if not isinstance(claims, list):
        return Judgement([], ['The answer is not an object with a list of "claims".'])
    panel = panel_of(research)
    known = evidence_of(research, panel) if evidence is None else evidence
    judgement = Judgement([], [])
    for number, entry in enumerate(claims, 1):
        try:
            if number > MOST_CLAIMS:
                raise UnverifiedError(f"an answer may have only {MOST_CLAIMS} claims")
            claim = parted(*_read(entry, known), panel, research.company)
        except UnverifiedError as fault:
            judgement.faults.append(f"Claim {number}: {fault}.")
        else:
            if all(claim.text != other.text for other in judgement.passed):
                judgement.passed.append(claim)
    return judgement


def _read(entry: Any, known: dict[str, Evidence]) -> tuple[str, tuple[Evidence, ...]]:
    text, ids = (entry.get("text"), entry.get("evidence")) if isinstance(entry, dict) else (None, None)
    if not (isinstance(text, str) and isinstance(ids, list) and 0 < len(ids) <= _MOST_CITED):
        raise UnverifiedError(f'it needs "text", and one to {_MOST_CITED} ids as "evidence"')
    # A grammar stops a string at the limit, wherever in a number or a thought that falls.
    if len(text) > _LONGEST or (len(text) == _LONGEST and not text.endswith(".")):
        raise UnverifiedError(f"it must end within {_LONGEST} characters")
    text = "".join(char for char in " ".join(text.split()) if not unicodedata.category(char).startswith("C"))
    names = list(dict.fromkeys(str(name).strip(" []").upper() for name in ids))
    if unknown := [name for name in names if name not in known]:
        raise UnverifiedError(f"there is no evidence {one_line(unknown[0], 20)!r}; the ids are {', '.join(known)}")
    if len(text.split()) < 2:
        raise UnverifiedError("it is not a sentence")
    return text, tuple(known[name] for name in names)


class Opinion(NamedTuple):
    """A model's verdict on a thesis point that has no test. It needs a claim that passes the verifier."""

    verdict: ThesisVerdict
    """What a note keeps for the next. It has no citation: the claim is verified anew for each note."""
    claim: Claim


def carried_verdicts(research: Research) -> dict[str, Opinion]:
    """A view changes only on new evidence, so without any the last note's verdicts stand."""
    prior = research.prior
    if prior is None or research.accounts is None or research.new_filings:
        return {}
    if not prior.verdicts or prior.period.end != research.accounts.latest.end:
        return {}
    panel, found = panel_of(research), {}
    evidence = list(evidence_of(research, panel).values())
    for each in prior.verdicts:
        with suppress(UnverifiedError):
            claim = parted(each.text, evidence, panel, research.company)
            found[each.point] = Opinion(each.model_copy(update={"accessions": ()}), claim)
    return found


def open_points(research: Research) -> list[str]:
    """The thesis points on which a model is asked for a verdict."""
    settled = carried_verdicts(research)
    thesis = research.view.thesis if research.view else ()
    return [each.point for each in thesis if each.test is None and each.point not in settled]


def verdicts_in(answer: Any, research: Research) -> tuple[dict[str, Opinion], list[str]]:
    """The verdicts that stand, by point, and why the others do not."""
    points, found, faults = dict(enumerate(open_points(research), 1)), {}, []
    entries = answer.get("thesis") if isinstance(answer, dict) else None
    for entry in entries[: len(points)] if isinstance(entries, list) else ():
        number = entry.get("point") if isinstance(entry, dict) else None
        if not (isinstance(number, int) and number in points and entry.get("verdict") in VERDICTS):
            faults.append(f'Thesis: each entry needs a "point" from 1 to {len(points)}, and a "verdict".')
            continue
        passed, failed = judge({"claims": [entry]}, research)
        faults += [fault.replace("Claim 1", f"Thesis point {number}", 1) for fault in failed]
        for claim in passed:
            verdict = ThesisVerdict(point=points[number], verdict=entry["verdict"], text=claim.text, by_model=True)
            found[verdict.point] = Opinion(verdict, claim)
    return found, faults

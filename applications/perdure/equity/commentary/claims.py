"""A model's answer, sorted into the claims that stand and the reasons why the others do not."""

import unicodedata
from typing import Any, NamedTuple

from perdure.core.errors import InputError
from perdure.core.text import one_line
from perdure.equity.analysis.panel import panel_of
from perdure.equity.checkpoints import Research
from perdure.equity.commentary.assertion import UnverifiedError
from perdure.equity.commentary.citing import Claim, parted
from perdure.equity.commentary.evidence import Evidence, evidence_of

STAGES = ("research", "analysis", "synthesis")
MOST_CLAIMS = 4
_MOST_CITED = 4
_LONGEST = 280
CLAIM = {
    "text": {"type": "string", "minLength": 1, "maxLength": _LONGEST},
    "evidence": {"type": "array", "items": {"type": "string", "maxLength": 12}, "minItems": 1, "maxItems": _MOST_CITED},
}


class Verdict(NamedTuple):
    passed: list[Claim]
    faults: list[str]


def check_stage(stage: str) -> None:
    if stage not in STAGES:
        raise InputError(f"Coverage has no stage {stage!r}. Name one of {', '.join(STAGES)}.")


def judge(answer: Any, research: Research, evidence: dict[str, Evidence] | None = None) -> Verdict:
    """Against a note's evidence, unless other `evidence` is given."""
    claims = answer.get("claims") if isinstance(answer, dict) else None
    if not isinstance(claims, list):
        return Verdict([], ['The answer is not an object with a list of "claims".'])
    panel = panel_of(research)
    known = evidence_of(research, panel) if evidence is None else evidence
    verdict = Verdict([], [])
    for number, entry in enumerate(claims, 1):
        try:
            if number > MOST_CLAIMS:
                raise UnverifiedError(f"an answer may have only {MOST_CLAIMS} claims")
            claim = parted(*_read(entry, known), panel, research.company)
        except UnverifiedError as fault:
            verdict.faults.append(f"Claim {number}: {fault}.")
        else:
            if all(claim.text != other.text for other in verdict.passed):
                verdict.passed.append(claim)
    return verdict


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

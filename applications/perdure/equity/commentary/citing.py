"""A claim that passed the verifier, parted into what may carry a citation and what is only the model's view."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Remark
from perdure.equity.commentary.assertion import UnverifiedError
from perdure.equity.commentary.evidence import Evidence
from perdure.equity.commentary.verifier import Finding, verify
from perdure.equity.edgar.company import Company

# A quotation is matched first, so that a full stop inside it ends no sentence.
_BREAK = re.compile(r"[\"“][^\"“”]*?(?:(?P<closing>[.!?][\"”] )(?=[A-Z])|[\"”])|(?P<stop>[.!?] )(?=[A-Z\"“])")
_REFERS_BACK = re.compile(r"(?:that|this|these|those|it|its|they|their|such|both|so|but|yet)\b", re.IGNORECASE)


class Claim(NamedTuple):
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
    return list(dict.fromkeys(remark for claim in claims for remark in claim.checked))


def views_in(claims: Iterable[Claim]) -> list[str]:
    return list(dict.fromkeys(claim.view for claim in claims if claim.view))


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for match in _BREAK.finditer(text):
        if match["closing"] or match["stop"]:
            yield text[start : match.end()].strip()
            start = match.end()
    yield text[start:]

"""The parts of a note that a model wrote. Only what the verifier checked has a citation."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from perdure.equity.checkpoints import Remark, Research
from perdure.equity.commentary.citing import Claim, checked_in, views_in
from perdure.equity.commentary.claims import STAGES, judge
from perdure.equity.note.links import Links, plain

_CHECKED = "Checked against the filings"
_VIEW = "The model's view, not checked"


class Commentary(NamedTuple):
    claims: list[Claim]
    """Those of the last stage that has any left: each stage builds on the one before."""
    dropped: int
    asked: bool

    def blocks(self, links: Links) -> list[str]:
        if not self.asked:
            return []
        dropped = f"{self.dropped} {'claim' if self.dropped == 1 else 'claims'} failed the check and "
        dropped += "was dropped." if self.dropped == 1 else "were dropped."
        if not self.claims:
            return ["## Commentary", f"*A language model was asked, and left nothing to show. {dropped}*"]
        blocks = ["## Commentary"]
        if checked := checked_in(self.claims):
            blocks += [f"**{_CHECKED}:**", "\n".join(f"- {_cited(each, links)}" for each in checked)]
        if views := views_in(self.claims):
            blocks += [f"**{_VIEW}:**", "\n".join(f"- {_escaped(each)}" for each in views)]
        return [
            *blocks,
            "*Written by a language model. Figures, their directions and quotations were checked against the filings; "
            f"causes, judgements and all else are the model's view, and have no source. {dropped}*",
        ]


def commentary_of(research: Research, answers: Mapping[str, Any]) -> Commentary:
    verdicts = [judge(answers[stage], research) for stage in STAGES if stage in answers]
    claims = next((verdict.passed for verdict in reversed(verdicts) if verdict.passed), [])
    return Commentary(claims, sum(len(verdict.faults) for verdict in verdicts), bool(verdicts))


def grounds(claim: Claim, links: Links) -> str:
    """A list to nest under a model's verdict, so that no citation stands beside the verdict itself."""
    lines = [f"{_CHECKED}: {_cited(each, links)}" for each in claim.checked]
    lines += [f"{_VIEW}: {_escaped(claim.view)}"] if claim.view else []
    return "".join(f"\n  - {line}" for line in lines)


def _cited(remark: Remark, links: Links) -> str:
    return _escaped(remark.text) + links.citing(remark.accessions)


def _escaped(text: str) -> str:
    return re.sub(r"^[-+]|~", r"\\\g<0>", plain(text))

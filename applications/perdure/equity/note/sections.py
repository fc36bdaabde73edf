"""The sections that a note has only when there is something to say, a model's commentary among them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Flag, Market, Notice, Point, Remark, Research, ThesisVerdict
from perdure.equity.commentary.claims import STAGES, Claim, Opinion, checked_in, judge, views_in
from perdure.equity.note.links import Links, plain
from perdure.equity.wording import name_of

_CHECKED = "Checked against the filings"
_VIEW = "The model's view, not checked"

_WHAT = {
    "other": "is not a release of quarterly results",
    "unreadable": "may hold quarterly results, but they could not be read with confidence",
    "missing": "has an exhibit that this source does not hold",
    "unchecked": "may hold results, but Perdure could not check it",
}


def remark(said: Remark, links: Links) -> str:
    """A remark as Markdown, followed by its citations."""
    return plain(said.text) + links.citing(said.accessions)


def bullets(title: str, lines: Iterable[str]) -> list[str]:
    """The blocks of a titled list, or none if it has no lines."""
    body = "\n".join(f"- {line}" for line in lines)
    return [f"## {title}", body] if body else []


def red_flags(flags: Sequence[Flag], leading: Sequence[Point], links: Links) -> list[str]:
    told = {point.text for point in leading}
    lines = (
        f"**{flag.title}.** "
        + (f"See *What matters*.{links.citing(flag.accessions)}" if flag.text in told else remark(flag, links))
        for flag in flags
    )
    return bullets("Red flags", lines)


def adjusted(panel: Panel, research: Research, links: Links) -> str:
    """The release's adjusted figures beside its GAAP ones, or nothing."""
    amount = panel.units.amount
    pairs = [
        f"{name_of(each.metric)} {amount(each.metric, each.gaap)} GAAP, {amount(each.metric, each.adjusted)} adjusted"
        for each in research.adjusted
    ]
    if not (pairs and research.adjusted_in):
        return ""
    return f"From the release, in the company's own measures: {'; '.join(pairs)}.{links.citing([research.adjusted_in])}"


def own_view(
    research: Research, tested: Sequence[ThesisVerdict], opinions: Mapping[str, Opinion], links: Links
) -> list[str]:
    """The analyst's thesis with a verdict on each point, and the questions that are still open."""
    if research.view is None:
        return []
    found = {point: each.verdict for point, each in opinions.items()} | {each.point: each for each in tested}
    before = research.prior.thesis if research.prior else {}
    lines = []
    for point in (each.point for each in research.view.thesis):
        judged = found.get(point)
        verdict = judged.verdict if judged else "untested"
        asides, said = [], ""
        if judged and judged.by_model:
            asides.append("in a model's opinion")
            said = grounds(opinions[point].claim, links)
        elif judged:
            said = f" {remark(judged, links)}"
        if before.get(point, verdict) != verdict:
            asides.append(f"was {before[point]}")
        lines.append(f"**{verdict.capitalize()}**{''.join(f', {each}' for each in asides)}: “{_text(point)}”{said}")
    return bullets("Your view", [*lines, *(f"**Open:** {_text(each)}" for each in research.view.questions)])


def market(found: Market, links: Links) -> list[str]:
    lines = [remark(each, links) for each in found.remarks]
    for article in found.articles:
        title = f"[{_text(article.title)}]({article.url})" if article.url else _text(article.title)
        lines.append(f"Unverified headline, {article.published}: “{title}”")
    return bullets("Market", lines)


def _text(words: str) -> str:
    return re.sub("~", r"\\~", plain(words))


class Commentary(NamedTuple):
    """The part of a note that a model wrote. Only what the verifier checked has a citation."""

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
    judgements = [judge(answers[stage], research) for stage in STAGES if stage in answers]
    claims = next((judgement.passed for judgement in reversed(judgements) if judgement.passed), [])
    return Commentary(claims, sum(len(judgement.faults) for judgement in judgements), bool(judgements))


def grounds(claim: Claim, links: Links) -> str:
    """A list to nest under a model's verdict, so that no citation stands beside the verdict itself."""
    lines = [f"{_CHECKED}: {_cited(each, links)}" for each in claim.checked]
    lines += [f"{_VIEW}: {_escaped(claim.view)}"] if claim.view else []
    return "".join(f"\n  - {line}" for line in lines)


def _cited(remark: Remark, links: Links) -> str:
    return _escaped(remark.text) + links.citing(remark.accessions)


def _escaped(text: str) -> str:
    return re.sub(r"^[-+]|~", r"\\\g<0>", plain(text))


def summary_of(notice: Notice) -> str:
    """An announcement that gave no figures, reported as what it is."""
    title = f": “{notice.title}”" if notice.title else ""
    if notice.filing.form != "6-K":
        return f"The {notice.filing.name} (Item 2.02) {_WHAT[notice.kind]}{title}."
    return f"The {notice.filing.name} {_WHAT[notice.kind] if notice.is_sought else 'announces results'}{title}."


def blocks_of(notice: Notice, links: Links) -> list[str]:
    return [plain(summary_of(notice)) + links.citing([notice.filing.accession]), quoted(notice.quotes)]


def quoted(passages: Iterable[str]) -> str:
    return "\n>\n".join(f"> “{plain(passage)}”" for passage in passages)

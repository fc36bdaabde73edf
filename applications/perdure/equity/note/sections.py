"""The sections that a note has only when there is something to say."""

import re
from collections.abc import Iterable, Mapping, Sequence

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Flag, Market, Point, Remark, Research, Standing
from perdure.equity.commentary.thesis import Opinion
from perdure.equity.note.commentary import grounds
from perdure.equity.note.links import Links, plain
from perdure.equity.wording import name_of


def remark(said: Remark, links: Links) -> str:
    return plain(said.text) + links.citing(said.accessions)


def bullets(title: str, lines: Iterable[str]) -> list[str]:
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
    amount = panel.units.amount
    pairs = [
        f"{name_of(each.metric)} {amount(each.metric, each.gaap)} GAAP, {amount(each.metric, each.adjusted)} adjusted"
        for each in research.adjusted
    ]
    if not (pairs and research.adjusted_in):
        return ""
    return f"From the release, in the company's own measures: {'; '.join(pairs)}.{links.citing([research.adjusted_in])}"


def own_view(
    research: Research, tested: Sequence[Standing], opinions: Mapping[str, Opinion], links: Links
) -> list[str]:
    if research.view is None:
        return []
    found = {point: each.standing for point, each in opinions.items()} | {each.point: each for each in tested}
    before = research.prior.thesis if research.prior else {}
    lines = []
    for point in (each.point for each in research.view.thesis):
        standing = found.get(point)
        verdict = standing.verdict if standing else "untested"
        asides = ["in a model's opinion"] * bool(standing and standing.by_model)
        asides += [f"was {before[point]}"] if before.get(point, verdict) != verdict else []
        if standing and standing.by_model:
            said = grounds(opinions[point].claim, links)
        else:
            said = f" {remark(standing, links)}" if standing else ""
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

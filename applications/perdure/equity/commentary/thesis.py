"""A model's verdicts on the thesis points that have no test. Each needs a claim that passes the verifier."""

from contextlib import suppress
from typing import Any, NamedTuple

from perdure.equity.analysis.panel import panel_of
from perdure.equity.checkpoints import Research, Standing
from perdure.equity.commentary.assertion import UnverifiedError
from perdure.equity.commentary.citing import Claim, parted
from perdure.equity.commentary.claims import judge
from perdure.equity.commentary.evidence import evidence_of

VERDICTS = ("supported", "weakened")


class Opinion(NamedTuple):
    standing: Standing
    """What a note keeps for the next. It has no citation: the claim is verified anew for each note."""
    claim: Claim


def standing_verdicts(research: Research) -> dict[str, Opinion]:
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
    settled = standing_verdicts(research)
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
            standing = Standing(point=points[number], verdict=entry["verdict"], text=claim.text, by_model=True)
            found[standing.point] = Opinion(standing, claim)
    return found, faults

"""What has changed since the last note, and whether the filed report bears out a preliminary one."""

from collections.abc import Iterator, Sequence

from perdure.equity.analysis.charges import ONE_OFF
from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import NoteState, Point, Remark, Research
from perdure.equity.figures.figure import Figure
from perdure.equity.view.model import digest_of
from perdure.equity.wording import listed, name_of, percent
from perdure.plugin.memory import Record

_FILINGS_NAMED = 3

CORRECTION = "Correction:"
_ROUNDING = 0.002


def since(panel: Panel, research: Research, prior: NoteState) -> Iterator[Remark]:
    """Why there is a new note, and how the headline figures have moved since the last."""
    released = [research.release] if research.release and research.release.accession not in prior.pending else []
    alarming = [
        each for each in research.alarming if each.filed >= prior.as_of and each.accession not in prior.alarming
    ]
    new = list({each.accession: each for each in [*alarming, *research.new_filings, *released]}.values())
    filings = new[-_FILINGS_NAMED:]
    named = [f"{filing.form} of {filing.filed}" for filing in filings]
    if more := len(new) - len(filings):
        named.append(f"{more} earlier")
    announced = [filing for filing in research.pending if filing.accession not in prior.pending]
    if filings:
        yield Remark(text=f"New: {listed(named)}.", accessions=tuple(filing.accession for filing in filings))
    elif announced:
        yield Remark(text="A new filing is listed, but it has brought no figures yet.")
    elif prior.view != digest_of(research.view):
        yield Remark(text="No new filing. This note was rewritten because your view changed.")
    else:
        yield Remark(text="No new filing. This note was rewritten because its settings or its source changed.")
    if prior.period.end == panel.latest.end:
        yield Remark(text=f"The latest period is still {panel.latest.label}.")
    elif steps := list(_steps(panel, prior)):
        yield Remark(text=f"From {prior.period.label} to {panel.latest.label}: {'; '.join(steps)}.")


def _steps(panel: Panel, prior: NoteState) -> Iterator[str]:
    """The earlier period is taken as it stands today, so that a split or a revision does not pass for a change."""
    then = next((period for period in panel.accounts.periods if period.span == prior.period.span), None)
    if then is None:
        return
    for metric in ("revenue", "net_income", "eps_diluted"):
        if pair := panel.pair(metric, panel.latest, then):
            old, new = (
                ("about " if figure and figure.estimate else "") + panel.units.amount(metric, value)
                for figure, value in (
                    (panel.figure(metric, then), pair.then),
                    (panel.figure(metric, panel.latest), pair.now),
                )
            )
            yield f"{name_of(metric)} {old} → {new}"
    growth = panel.growth("revenue", then), panel.growth("revenue")
    if growth[0] is not None and growth[1] is not None:
        yield f"revenue growth {percent(growth[0], signed=True)} → {percent(growth[1], signed=True)}"


def follow_up(earlier: Sequence[Record], found: Sequence[Point]) -> Iterator[Remark]:
    """Set each conclusion that memory holds from the last note against what the figures say now."""
    current = {point.topic: point for point in found}
    for record in sorted(earlier, key=lambda record: str(record.data["rank"])):
        said, direction = f"“{record.data['title']}”", record.data["direction"]
        if record.data["topic"] == ONE_OFF:
            yield Remark(text=f"Then {said}, which was of that period.")
        elif (point := current.get(str(record.data["topic"]))) is None:
            yield Remark(text=f"Then {said}; the figures no longer show it, or cannot be compared.")
        else:
            verdict = "the same again" if point.title == record.data["title"] else f"now “{point.title}”"
            turned = direction and point.direction and direction != point.direction
            yield Remark(text=f"Then {said}; {verdict}{', a reversal' if turned else ''}.")


def reconcile(panel: Panel, prior: NoteState) -> Iterator[Remark]:
    """A preliminary note's figures, set against those of the report that followed."""
    quarters = (each for each in panel.accounts.periods if each.quarter)
    period = next((each for each in quarters if abs((each.end - prior.period.end).days) <= 6), None)
    same: list[Figure] = []
    untagged = []
    for old in prior.figures:
        new, name = panel.figure(old.metric, period), name_of(old.metric)
        if new is None or new.estimate or new.terms[0].accession == old.terms[0].accession:
            untagged.append(name)
        elif (then := _shown(panel, old)) == (now := _shown(panel, new)):
            same.append(new)
        else:
            text = f"{CORRECTION} {prior.period.label} {name} is {now} as filed; the preliminary note said {then}."
            if new.formula and abs(new.value - old.value) <= _ROUNDING * abs(old.value):
                text += " The filed figure is derived by subtraction, so this may be rounding."
            yield Remark(text=text, accessions=(new.terms[0].accession, old.terms[0].accession))
    if same:
        names = listed([name_of(figure.metric) for figure in same])
        text = f"Reconciled: the filed report confirms the release's {prior.period.label} {names}."
        yield Remark(text=text, accessions=(same[0].terms[0].accession, prior.figures[0].terms[0].accession))
    if untagged:
        yield Remark(
            text=f"The report's tagged data does not give the quarter's {listed(untagged)}, to check the release by."
        )


def _shown(panel: Panel, figure: Figure) -> str:
    return panel.units.amount(figure.metric, figure.value)

"""A preliminary note's figures, set against those of the report that followed."""

from collections.abc import Iterator

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import NoteState, Remark
from perdure.equity.figures.figure import Figure
from perdure.equity.wording import listed, name_of

CORRECTION = "Correction:"
_ROUNDING = 0.002


def reconcile(panel: Panel, prior: NoteState) -> Iterator[Remark]:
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

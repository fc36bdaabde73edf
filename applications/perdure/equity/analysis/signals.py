"""The few changes by which one company can be set beside another."""

from perdure.equity.analysis.panel import Panel
from perdure.equity.analysis.phrases import direction_of

NO_RATE = 11.0
"""With its sign, stands for a change that has a direction but no rate, as from a loss to a profit."""


def signals(panel: Panel) -> dict[str, float]:
    found = {}
    for metric in ("revenue", "net_income", "free_cash_flow"):
        if pair := panel.on_year(metric):
            found[metric] = (
                min(pair.growth, NO_RATE) if pair.growth is not None else NO_RATE * direction_of(pair.change)
            )
    previous = panel.previous(panel.latest)
    earlier = panel.growth("revenue", previous) if panel.pair("revenue", panel.latest, previous) else None
    # Rounded first, so that a reader's own subtraction from the note agrees.
    if earlier is not None and abs(found.get("revenue", NO_RATE)) < NO_RATE:
        found["pace"] = round(found["revenue"], 3) - round(earlier, 3)
    if margin := panel.ratio_on_year("operating_income"):
        found["operating_margin"] = round(margin.now, 3) - round(margin.then, 3)
    return found

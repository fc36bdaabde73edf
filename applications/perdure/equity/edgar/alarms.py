"""Filings that are a red flag by their form or item alone. Their text is not read, so each says no more than that."""

from typing import NamedTuple

from perdure.equity.edgar.filings import Filing


class Alarm(NamedTuple):
    title: str
    what: str
    weight: float
    days: int
    """How long notes go on showing it."""


_LATE = Alarm("Late filing", "A notice that a report would not be filed on time", 6, 365)
_BY_ITEM = {
    "1.03": Alarm("Bankruptcy", "Item 1.03, bankruptcy or receivership", 20, 365),
    "4.02": Alarm(
        "Non-reliance", "Item 4.02, that earlier accounts or an audit report should not be relied on", 15, 365
    ),
    "3.01": Alarm(
        "Delisting notice or move of listing",
        "Item 3.01, a delisting, a breach of listing rules or a move of listing",
        6,
        365,
    ),
    "4.01": Alarm("Auditor change", "Item 4.01, a change of auditor", 6, 365),
    "2.06": Alarm("Impairment announced", "Item 2.06, a material impairment", 5, 120),
    "5.02": Alarm(
        "Change in officers, directors or their pay",
        "Item 5.02, a departure, an appointment or a change in pay",
        2,
        120,
    ),
}


def alarms_of(filing: Filing) -> list[Alarm]:
    if filing.form.startswith("NT "):
        return [_LATE]
    return [alarm for item, alarm in _BY_ITEM.items() if item in filing.items and filing.form.startswith("8-K")]

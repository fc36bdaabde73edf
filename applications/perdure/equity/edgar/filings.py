"""A company's list of filings, and which of them are a red flag by their form or item alone."""

import re
from datetime import date
from typing import Any, NamedTuple

from perdure.equity.edgar.replies import YEARS, name_of
from perdure.plugin.settings import Frozen

ANNUAL_FORMS = frozenset({"10-K", "10-KT", "20-F", "40-F"})
PERIODIC_FORMS = ANNUAL_FORMS | {"10-Q", "10-QT"}
# Proxy and registration statements tag figures too, but not always the ones in the accounts.
FINANCIAL_FORMS = PERIODIC_FORMS | {"8-K", "6-K"}
UNLISTED = "release-"
"""With its date, stands for the accession of a release that a folder holds and no list names."""
_ACCESSION = re.compile(r"[0-9A-Za-z-]{1,30}")
_LISTED = {f"{late}{form}{again}" for form in FINANCIAL_FORMS for late in ("", "NT ") for again in ("", "/A")}
_PAGE = re.compile(r"CIK\d{10}-submissions-\d+\.json")


class Filing(Frozen):
    accession: str
    form: str
    filed: date
    period_end: date | None = None
    items: tuple[str, ...] = ()
    tagged: bool = True

    @property
    def periodic(self) -> bool:
        return base_form(self.form) in PERIODIC_FORMS

    @property
    def amendment(self) -> bool:
        return self.form.endswith("/A")

    @property
    def may_bring_facts(self) -> bool:
        """Every 8-K has a tagged cover, but recast accounts come under Item 8.01."""
        return self.periodic or (self.tagged and (not self.items or "8.01" in self.items))

    @property
    def announces_results(self) -> bool:
        return self.form == "8-K" and "2.02" in self.items


class Page(Frozen):
    """A file of older filings."""

    name: str
    first: date
    last: date


class Submissions(Frozen):
    name: str
    filings: tuple[Filing, ...]
    pages: tuple[Page, ...]


def base_form(form: str) -> str:
    return form.removesuffix("/A")


def checked_accession(text: str) -> str:
    """Accessions go into links, so nothing else may pass for one."""
    if not _ACCESSION.fullmatch(text):
        raise ValueError("not an accession number")
    return text


def parse_submissions(document: dict[str, Any]) -> Submissions:
    pages = [
        Page(name=page["name"], first=page["filingFrom"], last=page["filingTo"])
        for page in document["filings"].get("files") or ()
        if _PAGE.fullmatch(page["name"])
    ]
    filings = parse_columns(document["filings"]["recent"])
    return Submissions(name=name_of(document.get("name") or ""), filings=filings, pages=tuple(pages))


def parse_columns(columns: dict[str, Any]) -> tuple[Filing, ...]:
    """Read the company's own reports, leaving out ownership forms, prospectuses and the like."""

    def cell(name: str, row: int, default: Any) -> Any:
        return columns[name][row] if name in columns else default

    filings = tuple(
        Filing(
            accession=checked_accession(columns["accessionNumber"][row]),
            form=form,
            filed=columns["filingDate"][row],
            period_end=cell("reportDate", row, None) or None,
            items=tuple(re.findall(r"\b\d{1,2}\.\d{1,2}\b", cell("items", row, "") or "")),
            tagged=bool(cell("isXBRL", row, True)),
        )
        for row, form in enumerate(columns["form"])
        if form in _LISTED
    )
    if any(filing.filed.year not in YEARS for filing in filings):
        raise ValueError("not a day on which EDGAR could take a filing")
    return tuple(
        filing.model_copy(update={"period_end": None})
        if filing.period_end and filing.period_end.year not in YEARS
        else filing
        for filing in filings
    )


class Alarm(NamedTuple):
    """A red flag by form or item alone. The filing's text is not read, so it says no more than that."""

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

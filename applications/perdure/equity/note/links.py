"""Numbered links to filings, which keep the Markdown readable as plain text, and the rest of its markup."""

import re
from collections.abc import Iterable

from perdure.equity.edgar.company import Company


def plain(text: str) -> str:
    """Keep outside text from becoming markup."""
    return re.sub(r"([\\`*_\[\]<>|#]|&(?=#?\w+;))", r"\\\1", " ".join(text.split()))


class Links:
    """Numbers each filing when it is first cited, and lists them all at the note's end."""

    def __init__(self, company: Company) -> None:
        self._company = company
        self._numbers: dict[str, int] = {}

    def to(self, text: str, accession: str) -> str:
        number = self._numbers.setdefault(accession, len(self._numbers) + 1)
        return text if self._company.fictional else f"[{text}][{number}]"

    def citing(self, accessions: Iterable[str]) -> str:
        """Marks to follow a sentence."""
        numbers = sorted({self._numbers.setdefault(each, len(self._numbers) + 1) for each in accessions})
        return f" ({', '.join(f'[{number}]' for number in numbers)})" if numbers else ""

    def definitions(self) -> list[str]:
        if self._company.fictional:
            return ["Fictional filings: " + ", ".join(f"[{n}] {each}" for each, n in self._numbers.items()) + "."]
        return [f"[{number}]: {self._company.cite(accession)}" for accession, number in self._numbers.items()]


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"

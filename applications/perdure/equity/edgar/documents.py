"""The documents of a filing: where a source keeps them, and whether what it gives is the whole of one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple, Protocol

from lxml import etree

from perdure.equity.edgar.company import Company
from perdure.equity.edgar.filings import FILE_NAME, INSIDER_FORM, Filing
from perdure.equity.edgar.replies import Cache
from perdure.equity.edgar.transport import Folder, Transport
from perdure.plugin import InputError
from perdure.plugin.text import decode, digest

MAX_CHARACTERS = 1_000_000
_MOST_EXHIBITS = 3
_REPORT_FORM = re.compile(rb"dei:DocumentType.{0,400}?>\s*(10-[KQ]T?(?:/A)?|[24]0-F)\s*<", re.DOTALL)
_ITEMS = re.compile(r"\bitem\s+(\d\.\d\d)\b", re.IGNORECASE)
_REFUSAL = re.compile(
    rb"<title>[^<]{0,80}(?:undeclared automated tool|request rate threshold|file unavailable|access denied)",
    re.IGNORECASE,
)
_ROOT = re.compile(rb"<(html|ownershipDocument)\b", re.IGNORECASE)
_CLOSED = re.compile(rb"</(?:html|body|text|ownershipDocument)\s*>", re.IGNORECASE)
_EDGE = 20_000


class DamagedDocumentError(InputError):
    """What the source gave for a filing is not the whole of it."""

    def __init__(self, place: str, fault: str) -> None:
        super().__init__(f"Could not check {place}: it {fault}. Download it from EDGAR again.")
        self.fault = fault


def fault_of(data: bytes) -> str | None:
    """Why a document cannot be the filing, as in "is cut short", or None."""
    # Without its zero bytes, markup in UTF-16 reads as it does in UTF-8.
    head, tail = (edge.replace(b"\0", b"") for edge in (data[:_EDGE], data[-_EDGE:]))
    if not head.strip():
        return "is empty"
    if _REFUSAL.search(head):
        return "is the SEC's refusal page"
    if _ROOT.search(head) and not _CLOSED.search(tail):
        return "is cut short"
    return None


class Documents(Protocol):
    """Each method raises DamagedDocumentError for a document that is cut short or is a refusal."""

    def exhibits(self, company: Company, filing: Filing) -> Iterator[bytes]:
        """A filing's EX-99 exhibits, lazily, or the form itself if it has none."""

    def form(self, company: Company, filing: Filing) -> bytes | None:
        """The main document, or None if the source lacks it."""


class Archives:
    """EDGAR's own paths. A filing never changes, so what arrives whole is kept."""

    def __init__(self, transport: Transport, cache: Cache) -> None:
        self._transport = transport
        self._cache = cache

    def exhibits(self, company: Company, filing: Filing) -> Iterator[bytes]:
        entries = self._index(company, filing)
        exhibits = [] if filing.periodic else [entry.name for entry in entries if entry.kind.startswith("EX-99")]
        for name in exhibits[:_MOST_EXHIBITS] or [entry.name for entry in entries if entry.kind == filing.form][:1]:
            if data := self._document(company, filing, name):
                yield data

    def form(self, company: Company, filing: Filing) -> bytes | None:
        if filing.document and (data := self._document(company, filing, filing.document)):
            return data
        entries = self._index(company, filing)
        name = next((entry.name for entry in entries if entry.kind == filing.form), None)
        return self._document(company, filing, name) if name and name != filing.document else None

    def _document(self, company: Company, filing: Filing, name: str) -> bytes | None:
        key = f"text-{company.subject}-{digest(filing.accession, name)}"
        if (copy := self._cache.get(key)) and not fault_of(kept := copy.document["text"].encode(errors="replace")):
            return bytes(kept)
        path = f"{_folder(company, filing)}/{filing.accession.replace('-', '')}/{name}"
        if data := _whole(self._transport, path):
            with suppress(InputError):  # Whoever reads the document says why it cannot be read.
                self._cache.put(key, {"text": decode(data, name, windows_1252=True)})
        return data

    def _index(self, company: Company, filing: Filing) -> list["IndexEntry"]:
        key, path = f"entries-{filing.accession}", f"{_folder(company, filing)}/{filing.accession}-index.html"
        if copy := self._cache.get(key):
            return [IndexEntry(*entry) for entry in copy.document["entries"]]
        if (page := self._transport.fetch(path)) is None:
            return []
        if _REFUSAL.search(page[:_EDGE]):
            raise DamagedDocumentError(self._transport.locate(path), "is the SEC's refusal page")
        try:
            entries = entries_of(decode(page, path, windows_1252=True))
        except InputError:
            entries = None
        if entries is None:
            raise self._transport.damaged(path, "is not a filing's index page")
        self._cache.put(key, {"entries": entries})
        return entries


class Saved:
    """A folder's `releases/`, `reports/` and `other/`, whose files are named for a ticker and a filing date."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def exhibits(self, company: Company, filing: Filing) -> Iterator[bytes]:
        is_release = filing.announces_results or filing.form == "6-K"
        paths = self._of_day("releases", company, filing) if is_release else []
        if data := (_whole(self._folder, paths[0]) if paths else self.form(company, filing)):
            yield data

    def form(self, company: Company, filing: Filing) -> bytes | None:
        if filing.periodic:
            paths = [] if filing.amendment else self._of_day("reports", company, filing)
        else:
            paths = [path for path in self._of_day("other", company, filing) if path == f"/other/{filing.document}"]
        return _whole(self._folder, paths[0]) if paths else None

    def listing(self, company: Company, listed: Sequence[Filing], *, with_insiders: bool) -> list[Filing]:
        """The listed filings, each with its file in `other/`, and a filing for each file that the list lacks."""
        filings = [each.model_copy(update={"document": None}) if each.document else each for each in listed]
        announced = {day for each in listed if each.announces_results or each.form == "6-K" for day in _days(each)}
        for day in self._folder.saved("releases", company.ticker).keys() - announced:
            filings.append(Filing(accession=f"release-{day}", form="8-K", filed=day, items=("2.02",), tagged=False))
        reported = {day for each in listed if each.periodic for day in _days(each)}
        for day, (path, *_) in self._folder.saved("reports", company.ticker).items():
            if day not in reported and (match := _REPORT_FORM.search(self._peek(path))):
                filings.append(Filing(accession=f"report-{day}", form=match[1].decode(), filed=day))
        for day, paths in self._folder.saved("other", company.ticker).items():
            for number, path in enumerate(paths, 1):
                if with_insiders or ".xml" not in path:
                    _place(self._other(path, day, number), filings)
        return filings

    def _other(self, path: str, day: date, number: int) -> Filing:
        form, items = INSIDER_FORM, []
        if ".xml" not in path:
            text = re.sub(r"<[^<>]*>|&\w+;|&#\w+;|\xa0", " ", self._peek(path).decode(errors="ignore"))
            items = sorted(set(_ITEMS.findall(text)))
            form = "6-K" if re.search(r"\bform\s+6-K", text, re.IGNORECASE) and not items else "8-K"
        name = path.removeprefix("/other/")
        return Filing(accession=f"other-{day}-{number}", form=form, filed=day, items=items, tagged=False, document=name)

    def _peek(self, path: str) -> bytes:
        """One damaged file must not hide the company's other filings."""
        try:
            return (self._folder.fetch(path) or b"").replace(b"\0", b"")
        except InputError:
            return b""

    def _of_day(self, kind: str, company: Company, filing: Filing) -> list[str]:
        saved = self._folder.saved(kind, company.ticker)
        return [path for day in _days(filing) for path in saved.get(day, ())]


def _place(saved: Filing, filings: list[Filing]) -> None:
    """Give the file to a listed filing of its day and kind that has none yet, or else add it to the list."""
    for at, each in enumerate(filings):
        is_alike = each.form == saved.form and (not saved.items or not set(saved.items).isdisjoint(each.items))
        if saved.filed in _days(each) and is_alike and each.document is None:
            filings[at] = each.model_copy(update={"document": saved.document})
            return
    filings.append(saved)


def _days(filing: Filing) -> tuple[date, ...]:
    return tuple(dict.fromkeys((filing.filed, filing.known)))


def _folder(company: Company, filing: Filing) -> str:
    return f"/Archives/edgar/data/{company.filer_of(filing.accession)}"


def _whole(transport: Transport, path: str) -> bytes | None:
    data = transport.fetch(path)
    if data and (fault := fault_of(data)):
        raise DamagedDocumentError(transport.locate(path), fault)
    return data


class IndexEntry(NamedTuple):
    kind: str
    name: str


def entries_of(page: str) -> list[IndexEntry] | None:
    """The readable documents of a filing's index page in the order listed, or None if this is no such page.

    That page alone says which file is the release. Only a file's name is taken from its link, so that a page cannot
    send a request elsewhere.
    """
    if len(page) > MAX_CHARACTERS:
        return None
    root = etree.HTML(page.encode(errors="replace") or b" ", etree.HTMLParser(encoding="utf-8"))
    entries, column = [], None
    for row in root.iter("tr") if root is not None else ():
        if row.find(".//tr") is not None:
            continue
        cells = [" ".join("".join(map(str, cell.itertext())).split()) for cell in row.iterchildren("td", "th")]
        link = row.find(".//a")
        if "Type" in cells:
            column = cells.index("Type")
        elif column is not None and column < len(cells) and link is not None:
            name = (link.get("href") or "").rpartition("/")[2]
            if FILE_NAME.fullmatch(name) and not name.lower().endswith(".xml") and cells[column]:
                entries.append(IndexEntry(cells[column].upper(), name))
    return None if column is None else entries

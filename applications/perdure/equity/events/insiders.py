"""Form 4s, summed into buying and selling apart from what insiders are paid in shares."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lxml import etree

from perdure.equity.disclosures import TradeKind, Trades
from perdure.equity.edgar.replies import name_of
from perdure.plugin import InputError
from perdure.plugin.text import decode

MAX_BYTES = 2 * 2**20
_KINDS: dict[str, TradeKind] = {"P": "bought", "S": "sold", "A": "awarded", "M": "exercised", "F": "withheld"}
_DOCUMENT = re.compile(r"<ownershipDocument\b.*</ownershipDocument\s*>", re.DOTALL)
_LARGEST = 1e15


class Transaction(NamedTuple):
    owner: str
    role: str
    kind: TradeKind
    day: str
    shares: float
    price: float | None
    held_after: float | None
    is_planned: bool
    accession: str


def transactions_in(data: bytes, accession: str, issuer: int) -> list[Transaction]:
    """Empty where the company is the owner and not the issuer. Raises InputError for what is no Form 4."""
    match = _DOCUMENT.search(decode(data, accession, windows_1252=True)) if len(data) <= MAX_BYTES else None
    try:
        root = etree.fromstring(match[0] if match else "", etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        raise InputError(f"{accession} is not a Form 4 in XML of up to {MAX_BYTES:,} bytes.") from None
    if _number(root, "issuer/issuerCik") != issuer:
        return []
    owner = name_of(_text(root, "reportingOwner/reportingOwnerId/rptOwnerName"))
    plans = {note.get("id") for note in root.iter("footnote") if "10b5-1" in (note.text or "")}
    found = []
    for row in (*root.iter("nonDerivativeTransaction"), *root.iter("derivativeTransaction")):
        kind = _KINDS.get(_text(row, "transactionCoding/transactionCode"))
        shares = _number(row, "transactionAmounts/transactionShares/value")
        # An exercise is in both tables, and a trade in options is not one in shares.
        if kind and shares and (row.tag == "nonDerivativeTransaction" or kind == "awarded"):
            notes = {each.get("id") for each in row.iter("footnoteId")}
            found.append(
                Transaction(
                    owner=owner,
                    role=_role(root),
                    kind=kind,
                    day=_text(row, "transactionDate/value"),
                    shares=shares,
                    price=_number(row, "transactionAmounts/transactionPricePerShare/value"),
                    held_after=_number(row, "postTransactionAmounts/sharesOwnedFollowingTransaction/value"),
                    is_planned=_is_set(root, "aff10b5One") or not notes.isdisjoint(plans),
                    accession=accession,
                )
            )
    return found


def summed(transactions: Iterable[Transaction]) -> Iterator[Trades]:
    """By owner and kind. A fund and its partners each report the same trade, which counts once."""
    groups: dict[tuple[str, TradeKind], list[Transaction]] = defaultdict(list)
    reported_in: dict[object, str] = {}
    for each in transactions:
        key = each.kind, each.day, each.shares, each.price, each.held_after
        is_trade = each.kind in ("bought", "sold")
        if not is_trade or reported_in.setdefault(key, each.accession) == each.accession:
            groups[each.owner, each.kind].append(each)
    for (owner, kind), own in groups.items():
        is_priced = kind in ("bought", "sold") and all(each.price for each in own)
        yield Trades(
            owner=owner,
            role=own[-1].role,
            kind=kind,
            shares=sum(each.shares for each in own),
            value=round(sum(each.shares * (each.price or 0) for each in own), 2) if is_priced else None,
            is_planned=all(each.is_planned for each in own),
            accessions=tuple(dict.fromkeys(each.accession for each in own)),
        )


def _role(root: etree._Element) -> str:
    at = "reportingOwner/reportingOwnerRelationship"
    title = _text(root, f"{at}/officerTitle")
    if title and "remarks" not in title.lower():
        return name_of(title)
    roles = {"isOfficer": "officer", "isDirector": "director", "isTenPercentOwner": "10% owner"}
    return next((role for tag, role in roles.items() if _is_set(root, f"{at}/{tag}")), "insider")


def _text(element: etree._Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _is_set(element: etree._Element, path: str) -> bool:
    return _text(element, path) in ("1", "true")


def _number(element: etree._Element, path: str) -> float | None:
    try:
        value = float(_text(element, path))
    except ValueError:
        return None
    return value if math.isfinite(value) and 0 <= value < _LARGEST else None

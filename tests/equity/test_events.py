import gzip
from datetime import date

import pytest

from perdure.core.errors import InputError
from perdure.equity.edgar.filings import Filing
from perdure.equity.events.current_reports import events_in, is_routine, items_of
from perdure.equity.events.insiders import summed, transactions_in
from perdure.equity.events.screening import announces_results
from perdure.equity.release.document import parse_document
from tests.support.shared import EDGAR, needs_shared

FILING = Filing(accession="a", form="8-K", filed=date(2025, 5, 1), items=("5.02",))
TITLE = "Item 5.02 Departure of Directors or Certain Officers; Election of Directors."


def saved(pattern):
    return gzip.decompress(next((EDGAR / "other").glob(pattern)).read_bytes())


def titles(blocks):
    return [each.title for each in events_in(blocks, FILING, "Alder Inc")]


def form4(*rows, issuer=1, owner="Lee Ann"):
    cells = (
        f"<nonDerivativeTransaction><transactionCoding><transactionCode>{code}</transactionCode></transactionCoding>"
        f"<transactionAmounts><transactionShares><value>{shares}</value></transactionShares><transactionPricePerShare>"
        f"<value>{price}</value></transactionPricePerShare></transactionAmounts></nonDerivativeTransaction>"
        for code, shares, price in rows
    )
    return (
        f"<ownershipDocument><issuer><issuerCik>{issuer}</issuerCik></issuer><reportingOwner><reportingOwnerId>"
        f"<rptOwnerName>{owner}</rptOwnerName></reportingOwnerId></reportingOwner>{''.join(cells)}</ownershipDocument>"
    ).encode()


@needs_shared
@pytest.mark.parametrize(("pattern", "found"), [("AFCG*", ["CFO departure"]), ("JWN*", []), ("NVDA*", [])])
def test_a_real_departure_is_news_and_a_real_pay_plan_is_not(pattern, found):
    blocks = parse_document(saved(pattern), pattern)
    assert titles(blocks) == found and is_routine(items_of(blocks)["5.02"]) == (not found)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (
            "Ann Lee, Executive Vice President and Chief Financial Officer, told us that she will retire.",
            "CFO departure",
        ),
        ("On May 1, Ann Lee resigned as Chief Executive Officer of Alder and from the Board.", "CEO departure"),
        (
            "Ann Lee, our Chief Financial Officer, notified the Board of her decision to resign from the Company.",
            "CFO departure",
        ),
        ("The Board appointed Bo Ray as Chief Financial Officer, with a salary of $500,000.", "Change of CFO"),
        ("Ann Lee will step down as Chief Executive Officer of Birch Stores, a division.", "Officer departure"),
        ("Ann Lee, the former Chief Financial Officer of Cedar, resigned from the Board that day.", "Board change"),
        ("The Board elected Bo Ray, who is Chief Executive Officer of Cedar, to the Board.", "Board change"),
        ("The Board elected Bo Ray, the retired Chief Executive Officer of Cedar, as a director.", "Board change"),
        ("He retired as Chief Financial Officer of Cedar in 2020, and gets the usual award.", None),
        ("If the Chief Financial Officer resigns for good reason, the award vests in full.", None),
        ("The committee raised the salary of each named executive officer, and of the Chief Financial Officer.", None),
        ("The Board granted an award to Ann Lee, who was appointed Chief Executive Officer in 2019.", None),
    ],
)
def test_a_change_of_officers_is_named_for_the_post(text, title):
    assert titles([TITLE, text]) == [title] * bool(title)
    assert is_routine(items_of([TITLE, text])["5.02"]) == (title is None)


@needs_shared
def test_real_form_4s_keep_sales_apart_from_awards_and_exercises():
    sales = {each.kind: each for each in summed(transactions_in(saved("SNOW*"), "a", 1640147))}
    assert sales.keys() == {"sold", "exercised"} and sales["exercised"].value is None
    assert (sales["sold"].shares, round(sales["sold"].value / 1e5), sales["sold"].is_planned) == (200_000, 304, False)
    assert {each.kind for each in transactions_in(saved("SCWO*"), "a", 933972)} == {"awarded"}


def test_a_trade_counts_once_and_only_for_its_issuer():
    forms = [form4(("P", 100, 2.5), ("P", 100, 2.5), ("G", 9, 0), owner=name) for name in ("Fund", "Partner")]
    forms.append(form4(("S", 500, 9), issuer=2))
    (trades,) = summed(each for number, data in enumerate(forms) for each in transactions_in(data, str(number), 1))
    assert (trades.kind, trades.shares, trades.value) == ("bought", 200, 500)
    planned = forms[0].replace(b"<issuer>", b"<aff10b5One>1</aff10b5One><issuer>")
    assert not trades.is_planned and next(summed(transactions_in(planned, "a", 1))).is_planned
    with pytest.raises(InputError, match="not a Form 4"):
        transactions_in(forms[0][:-40], "a", 1)


@pytest.mark.parametrize(
    ("title", "is_results"),
    [
        ("Alder Reports Fourth Quarter EPS of NT$19.50", True),
        ("Interim results for the six months ended 30 June 2025", True),
        ("Alder December 2025 Revenue Report", False),
        ("Alder to Announce Third Quarter Results on October 30", False),
        ("Results of the Annual General Meeting", False),
    ],
)
def test_a_6k_announces_results_by_its_title(title, is_results):
    assert announces_results([title, "Net income was NT$505.7 billion."]) == is_results

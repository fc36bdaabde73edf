"""Figures under a neighbouring concept, and totals that hold their own parts."""

import pytest

from tests.equity.filer import Filer

CASH, ALL_CASH = (
    "CashAndCashEquivalentsAtCarryingValue",
    "CashCashEquivalentsRestrictedCashAndRestrictedCashEquivalents",
)
GOODWILL, OTHER = "GoodwillImpairmentLoss", "ImpairmentOfIntangibleAssetsExcludingGoodwill"
CONTINUING = "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations"


@pytest.mark.parametrize(
    ("metric", "tags", "value"),
    [
        ("cash", {ALL_CASH: 50}, 50),
        ("cash", {ALL_CASH: 50, "RestrictedCashCurrent": 4, "RestrictedCashNoncurrent": 1}, 45),
        ("cash", {ALL_CASH: 50, CASH: 44}, 44),
        ("cash", {ALL_CASH: 50, "Cash": 20}, None),
        ("cash", {"Cash": 20}, 20),
        ("cash_and_investments", {CASH: 5, "ShortTermInvestments": 9, "AvailableForSaleSecuritiesCurrent": 7}, 14),
        ("cash_and_investments", {CASH: 5, "MarketableSecuritiesCurrent": 9, "OtherShortTermInvestments": 3}, None),
        ("cash_and_investments", {CASH: 5, "AssetsCurrent": 6}, 5),
        ("cash_and_investments", {CASH: 5, "AssetsCurrent": 60}, None),
        ("inventory", {"FIFOInventoryAmount": 9, "InventoryLIFOReserve": 2}, 7),
        ("inventory", {"InventoryFinishedGoodsNetOfReserves": 8}, 8),
        ("inventory", {"InventoryFinishedGoods": 8, "InventoryRawMaterials": 3}, None),
        ("debt_current", {"LongTermDebtNoncurrent": 80, "LongTermDebtCurrent": 9, "CommercialPaper": 5}, 14),
        ("debt_current", {"LongTermDebt": 80, "CommercialPaper": 5}, None),
    ],
)
def test_balances(metric, tags, value):
    filer = Filer().file("10-K", "2025-02-20", {"2024-01-01 2024-12-31": {"Revenues": 100}, "2024-12-31": tags})
    assert filer.values().get(f"{metric}:FY2024") == value


@pytest.mark.parametrize(
    ("metric", "tags", "value"),
    [
        ("gross_profit", {"CostOfGoodsSold": 40, "CostOfServices": 20}, 40),
        ("gross_profit", {"CostOfGoodsAndServiceExcludingDepreciationDepletionAndAmortization": 70}, 30),
        ("gross_profit", {"CostOfGoodsSold": 5}, None),
        (
            "operating_cash_flow",
            {CONTINUING: 9, "CashProvidedByUsedInOperatingActivitiesDiscontinuedOperations": 2},
            11,
        ),
        ("intangible_impairment", {GOODWILL: 7, OTHER: 7}, None),
        ("intangible_impairment", {GOODWILL: 7, OTHER: 9, "GoodwillAndIntangibleAssetImpairment": 9}, None),
        ("intangible_impairment", {GOODWILL: 7, OTHER: 2, "GoodwillAndIntangibleAssetImpairment": 9}, 2),
        ("impairment", {GOODWILL: 7, "AssetImpairmentCharges": 9}, 9),
        ("impairment", {GOODWILL: 7, "AssetImpairmentCharges": 1}, None),
    ],
)
def test_flows(metric, tags, value):
    filer = Filer().file("10-K", "2025-02-20", {"2024-01-01 2024-12-31": {"Revenues": 100, **tags}})
    assert filer.values().get(f"{metric}:FY2024") == value

"""Which XBRL concepts make each metric, under US GAAP and IFRS, best first."""

from itertools import product
from typing import Literal, NamedTuple

Kind = Literal["general", "bank", "insurer", "reit"]


class Recipe(NamedTuple):
    """Concepts that one filing must give for one period."""

    add: tuple[str, ...]
    subtract: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    """The recipe is wrong for a filing that gives any of these a value."""


def _each(*concepts: str) -> tuple[Recipe, ...]:
    return tuple(Recipe((concept,)) for concept in concepts)


_MINORITY = "NetIncomeLossAttributableToNoncontrollingInterest"
OTHER_MINORITIES = (
    "NetIncomeLossAttributableToRedeemableNoncontrollingInterest",
    "NetIncomeLossAttributableToNonredeemableNoncontrollingInterest",
    "IncomeLossFromContinuingOperationsAttributableToNoncontrollingEntity",
)
_MINORITIES = (_MINORITY, "ProfitLossAttributableToNoncontrollingInterests", *OTHER_MINORITIES)
_MINORITY_STAKES = (
    "MinorityInterest",
    "NoncontrollingInterests",
    "RedeemableNoncontrollingInterestEquityCarryingAmount",
)
_PREFERRED = (
    *("PreferredStockDividendsIncomeStatementImpact", "PreferredStockDividendsAndOtherAdjustments"),
    *(
        "DividendsPreferredStock",
        "DividendsPreferredStockCash",
        "PreferredStockValue",
        "PreferredStockValueOutstanding",
    ),
    "TemporaryEquityAccretionToRedemptionValueAdjustment",
)
_PLANT = "PaymentsToAcquirePropertyPlantAndEquipment"
_WELLS = ("PaymentsToExploreAndDevelopOilAndGasProperties", "PaymentsToAcquireOilAndGasPropertyAndEquipment")
_PRETAX = "IncomeLossFromContinuingOperationsBeforeIncomeTaxes"

_CASH = "CashAndCashEquivalentsAtCarryingValue"
_ALL_EQUITY = "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest"
_WITH_RESTRICTED = "CashCashEquivalentsRestrictedCashAndRestrictedCashEquivalents"
_RESTRICTED = (
    *("RestrictedCashAndCashEquivalents", "RestrictedCash"),
    *("RestrictedCashAndCashEquivalentsAtCarryingValue", "RestrictedCashCurrent"),
    *("RestrictedCashAndCashEquivalentsNoncurrent", "RestrictedCashNoncurrent"),
)
_WITH_INVESTMENTS = "CashCashEquivalentsAndShortTermInvestments"
_SHORT_INVESTMENTS = (
    *("ShortTermInvestments", "MarketableSecuritiesCurrent", "AvailableForSaleSecuritiesDebtSecuritiesCurrent"),
    *("AvailableForSaleSecuritiesCurrent", "HeldToMaturitySecuritiesCurrent", "OtherShortTermInvestments"),
    "DebtSecuritiesAvailableForSaleExcludingAccruedInterestCurrent",
    "DebtSecuritiesHeldToMaturityAmortizedCostAfterAllowanceForCreditLossCurrent",
)
_LONG_INVESTMENTS = (
    *("MarketableSecuritiesNoncurrent", "AvailableForSaleSecuritiesDebtSecuritiesNoncurrent"),
    *("AvailableForSaleSecuritiesNoncurrent", "HeldToMaturitySecuritiesNoncurrent"),
    "DebtSecuritiesAvailableForSaleExcludingAccruedInterestNoncurrent",
)
# Beside any of these, cash may not be all that a company has to spend. Investments under IFRS are not read.
ANY_INVESTMENTS = (
    *(*_SHORT_INVESTMENTS, *_LONG_INVESTMENTS, _WITH_INVESTMENTS, "LongTermInvestments", "MarketableSecurities"),
    *("AvailableForSaleSecuritiesDebtSecurities", "AvailableForSaleSecurities", "HeldToMaturitySecurities"),
    *("PaymentsToAcquireShortTermInvestments", "PaymentsToAcquireMarketableSecurities", "PaymentsToAcquireInvestments"),
    *("PaymentsToAcquireAvailableForSaleSecuritiesDebt", "CashAndCashEquivalents"),
)
OTHER_CURRENT_ASSETS = (
    "PrepaidExpenseAndOtherAssetsCurrent",
    "PrepaidExpenseCurrent",
    "OtherAssetsCurrent",
    "IncomeTaxesReceivable",
    "AssetsHeldForSaleNotPartOfDisposalGroupCurrent",
    "AssetsOfDisposalGroupIncludingDiscontinuedOperationCurrent",
)
_STAGES = (
    (
        "InventoryFinishedGoodsNetOfReserves",
        "InventoryWorkInProcessNetOfReserves",
        "InventoryRawMaterialsNetOfReserves",
    ),
    ("InventoryFinishedGoods", "InventoryWorkInProcess", "InventoryRawMaterials"),
)
_UNFINISHED = (
    *(stage for stages in _STAGES for stage in stages[1:]),
    *("InventoryRawMaterialsAndSupplies", "InventoryRawMaterialsAndSuppliesNetOfReserves"),
)
_SUPPLIES = "InventoryPartsAndComponentsNetOfReserves"
_FUELS = ("EnergyRelatedInventory", "InventoryCrudeOilProductsAndMerchandise")
_CONTINUING_CASH_FLOW = "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations"
BEFORE_DEPRECIATION = "CostOfGoodsAndServiceExcludingDepreciationDepletionAndAmortization"
# A statement may have several such lines, and tag only one of them so.
PARTIAL_COSTS = ("CostOfGoodsAndServicesSold", "CostOfGoodsSold", "CostOfServices", BEFORE_DEPRECIATION)

BANK_REVENUE = (
    Recipe(("RevenuesNetOfInterestExpense",)),
    Recipe(("InterestIncomeExpenseNet", "NoninterestIncome")),
    *_each("Revenues", "RevenueAndOperatingIncome", "Revenue"),
)
TOTAL_REVENUE = _each("RevenuesNetOfInterestExpense", "Revenues", "Revenue", "RegulatedAndUnregulatedOperatingRevenue")
# Sales are the whole of revenue only where none of these, which revenue must include, is larger.
WITHIN_REVENUE = (
    *("PremiumsEarnedNet", "OperatingLeaseLeaseIncome", "InterestAndDividendIncomeOperating"),
    *("GrossProfit", "OperatingIncomeLoss"),
)
SALES = (
    *("SalesRevenueNet", "SalesRevenueGoodsNet", "SalesRevenueServicesNet"),
    "RegulatedAndUnregulatedOperatingRevenue",
)
MAKE_REVENUE = (
    ("OperatingIncomeLoss", "CostsAndExpenses"),
    ("OperatingIncomeLoss", "OperatingExpenses"),
    ("GrossProfit", "CostOfRevenue"),
    ("GrossProfit", "CostOfGoodsAndServicesSold"),
)
EXCISE = "ExciseAndSalesTaxes"
ALL_COSTS = ("CostsAndExpenses", "BenefitsLossesAndExpenses", "OperatingCostsAndExpenses")
GOODWILL = _each("Goodwill")
# Costs of revenue that stand outside the line of that name.
CLAIMS = _each(
    "PolicyholderBenefitsAndClaimsIncurredNet", "PolicyholderBenefitsAndClaimsIncurredHealthCare", "PremiumsEarnedNet"
)
INTEREST = _each("InterestExpense", "InterestExpenseNonoperating", "InterestExpenseDebt")

COMMON = "NetIncomeLossAvailableToCommonStockholdersBasic"
TO_COMMON = _each("NetIncomeLossAvailableToCommonStockholdersDiluted", COMMON, "ProfitLoss")
# These two hold only where the per-share figures prove them.
LESS_MINORITY = Recipe(("NetIncomeLoss",), (_MINORITY,))
UNSHARED_PROFIT = Recipe(("ProfitLoss",), unless=("NetIncomeLoss", *_MINORITIES))

CONSTRUCTION = Recipe(("PaymentsForConstructionInProcess",))
MINOR_SPENDING = _each(
    *(*CONSTRUCTION.add, "PaymentsForCapitalImprovements", "PaymentsToAcquireMachineryAndEquipment"),
    *("PaymentsToAcquireOtherPropertyPlantAndEquipment", "PaymentsToAcquireOtherProductiveAssets"),
)
DEPRECIATION = (
    *("DepreciationDepletionAndAmortization", "DepreciationAndAmortization"),
    *("DepreciationAmortizationAndAccretionNet", "Depreciation"),
)

FLOWS: dict[str, tuple[Recipe, ...]] = {
    "revenue": (
        *TOTAL_REVENUE,
        *_each(
            "RevenueFromContractWithCustomerExcludingAssessedTax",
            "RevenueFromContractWithCustomerIncludingAssessedTax",
            "RevenueFromContractsWithCustomers",
            "SalesRevenueNet",
            "RealEstateRevenueNet",
            "ElectricUtilityRevenue",
            "HealthCareOrganizationRevenue",
        ),
        Recipe(("SalesRevenueGoodsNet", "SalesRevenueServicesNet")),
        Recipe(("SalesRevenueGoodsNet",), unless=("SalesRevenueServicesNet",)),
        Recipe(("SalesRevenueServicesNet",), unless=("SalesRevenueGoodsNet",)),
    ),
    "cost_of_revenue": (
        *_each("CostOfRevenue", "CostOfSales", "CostOfGoodsAndServicesSold"),
        Recipe(("CostOfGoodsSold", "CostOfServices")),
        Recipe(("CostOfGoodsSold",), unless=("CostOfServices", "SalesRevenueServicesNet")),
        Recipe(("CostOfServices",), unless=("CostOfGoodsSold", "SalesRevenueGoodsNet")),
        Recipe((BEFORE_DEPRECIATION,), unless=("CostOfRevenue", "CostOfGoodsAndServicesSold", "CostOfGoodsSold")),
    ),
    "gross_profit": _each("GrossProfit"),
    "operating_income": _each("OperatingIncomeLoss", "ProfitLossFromOperatingActivities"),
    "pretax_income": _each(
        f"{_PRETAX}ExtraordinaryItemsNoncontrollingInterest",
        f"{_PRETAX}MinorityInterestAndIncomeLossFromEquityMethodInvestments",
        "ProfitLossBeforeTax",
    ),
    "income_tax": _each("IncomeTaxExpenseBenefit", "IncomeTaxExpenseContinuingOperations"),
    "net_income": (
        *_each("NetIncomeLoss", "ProfitLossAttributableToOwnersOfParent"),
        Recipe(("ProfitLoss",), (_MINORITY,)),
        Recipe(("ProfitLoss",), unless=("NetIncomeLoss", *_MINORITIES, *_MINORITY_STAKES)),
        Recipe((COMMON, _PREFERRED[0])),
        Recipe((COMMON,), unless=("NetIncomeLoss", *_PREFERRED)),
        UNSHARED_PROFIT,
        LESS_MINORITY,
    ),
    "goodwill_impairment": _each("GoodwillImpairmentLoss"),
    "intangible_impairment": _each(
        "ImpairmentOfIntangibleAssetsExcludingGoodwill", "ImpairmentOfIntangibleAssetsIndefinitelivedExcludingGoodwill"
    ),
    "impairment": _each(
        *("AssetImpairmentCharges", "GoodwillAndIntangibleAssetImpairment", "ImpairmentOfLongLivedAssetsHeldForUse")
    ),
    "restructuring": _each("RestructuringCharges"),
    "operating_cash_flow": (
        *_each("NetCashProvidedByUsedInOperatingActivities", "CashFlowsFromUsedInOperatingActivities"),
        Recipe((_CONTINUING_CASH_FLOW, "CashProvidedByUsedInOperatingActivitiesDiscontinuedOperations")),
        *_each(_CONTINUING_CASH_FLOW, "CashFlowsFromUsedInOperatingActivitiesContinuingOperations"),
    ),
    "buybacks": _each("PaymentsForRepurchaseOfCommonStock", "PaymentsToAcquireOrRedeemEntitysShares"),
    "dividends": _each(
        *("PaymentsOfDividendsCommonStock", "PaymentsOfDividends", "PaymentsOfOrdinaryDividends"),
        "DividendsPaidClassifiedAsFinancingActivities",
    ),
    "share_issues": _each("ProceedsFromIssuanceOfCommonStock"),
    "capital_spending": (
        # An oil company's plant is a sideline beside its wells.
        *(Recipe((wells, _PLANT)) for wells in _WELLS),
        Recipe((_PLANT,), unless=_WELLS),
        *_each(
            "PaymentsToAcquireProductiveAssets",
            *_WELLS,
            "PurchaseOfPropertyPlantAndEquipmentClassifiedAsInvestingActivities",
        ),
        *MINOR_SPENDING,
    ),
    "net_interest_income": _each("InterestIncomeExpenseNet"),
    "noninterest_expense": _each("NoninterestExpense"),
    "credit_provision": _each("ProvisionForLoanLeaseAndOtherLosses", "ProvisionForLoanAndLeaseLosses"),
    "premiums": _each("PremiumsEarnedNet"),
}
EPS = _each(
    "EarningsPerShareDiluted",
    "DilutedEarningsLossPerShare",
    "EarningsPerShareBasicAndDiluted",
    "BasicAndDilutedEarningsLossPerShare",
    "NetIncomeLossNetOfTaxPerOutstandingLimitedPartnershipUnitDiluted",
)
CONTINUING_EPS = Recipe(("IncomeLossFromContinuingOperationsPerDilutedShare",))
SHARES = _each(
    "WeightedAverageNumberOfDilutedSharesOutstanding",
    "AdjustedWeightedAverageShares",
    "WeightedAverageNumberOfShareOutstandingBasicAndDiluted",
    "WeightedAverageLimitedPartnershipUnitsOutstandingDiluted",
)
_ALL_CASH = (
    *_each(_CASH, "CashAndCashEquivalents"),
    # The statement of cash flows ends with a total that holds restricted cash, if there is any.
    *(Recipe((_WITH_RESTRICTED,), (total,), unless=(_CASH,)) for total in _RESTRICTED[:2]),
    *(
        Recipe((_WITH_RESTRICTED,), parts, unless=(_CASH, *(name for name in _RESTRICTED if name not in parts)))
        for parts in (*product(_RESTRICTED[2:4], _RESTRICTED[4:]), *((name,) for name in _RESTRICTED[2:]), ())
    ),
    Recipe(("Cash", "CashEquivalentsAtCarryingValue"), unless=(_CASH, _WITH_RESTRICTED)),
    Recipe(("Cash",), unless=(_CASH, "CashEquivalentsAtCarryingValue")),
    Recipe((f"{_CASH}IncludingDiscontinuedOperations",), unless=(_CASH,)),
    Recipe((f"{_WITH_RESTRICTED}IncludingDisposalGroupAndDiscontinuedOperations",), unless=(_CASH, *_RESTRICTED)),
)
CASH_WITH_INVESTMENTS = _each(_WITH_INVESTMENTS)
SHORT_INVESTMENTS = _each(*_SHORT_INVESTMENTS)
BALANCES: dict[str, tuple[Recipe, ...]] = {
    "cash": _ALL_CASH,
    "long_term_securities": _each(*_LONG_INVESTMENTS),
    "debt_securities": _each("AvailableForSaleSecuritiesDebtSecurities"),
    "receivables": _each(
        "ReceivablesNetCurrent",
        "AccountsReceivableNetCurrent",
        "AccountsNotesAndLoansReceivableNetCurrent",
        "CurrentTradeReceivables",
        "TradeAndOtherCurrentReceivables",
    ),
    "inventory": (
        *_each("InventoryNet", "Inventories", "RetailRelatedInventoryMerchandise", "InventoryOperativeBuilders"),
        *_each("InventoryNetOfAllowancesCustomerAdvancesAndProgressBillings"),
        Recipe(("FIFOInventoryAmount",), ("InventoryLIFOReserve",), unless=("InventoryNet",)),
        *(Recipe((fuel, _SUPPLIES), unless=("InventoryNet",)) for fuel in _FUELS),
        Recipe(("AirlineRelatedInventoryNet",), unless=("InventoryNet",)),
        Recipe(_STAGES[0], unless=("InventoryNet", "InventoryLIFOReserve", "OtherInventoryNetOfReserves", _SUPPLIES)),
        # A company that makes nothing itself may tag all that it holds as finished goods.
        *(Recipe(stages[:1], unless=("InventoryNet", "InventoryLIFOReserve", *_UNFINISHED)) for stages in _STAGES),
    ),
    "deposits": _each("Deposits", "DepositsFromCustomers"),
    "equity": (
        *_each("StockholdersEquity", "EquityAttributableToOwnersOfParent", "PartnersCapital"),
        Recipe((_ALL_EQUITY,), ("MinorityInterest",), unless=("StockholdersEquity",)),
        Recipe((_ALL_EQUITY,), unless=("StockholdersEquity", *_MINORITY_STAKES, *_MINORITIES)),
    ),
}

DEBT_COMBINED = ("DebtLongtermAndShorttermCombinedAmount", "DebtAndCapitalLeaseObligations", "Borrowings")
DEBT_LONG = ("LongTermDebt", "LongTermDebtAndCapitalLeaseObligationsIncludingCurrentMaturities")
DEBT_NONCURRENT = ("LongTermDebtNoncurrent", "LongTermDebtAndCapitalLeaseObligations", "LongTermNotesAndLoans")
DEBT_MATURING = ("LongTermDebtCurrent", "LongTermDebtAndCapitalLeaseObligationsCurrent")
DEBT_SHORT = (
    *("ShortTermBorrowings", "ShortTermBankLoansAndNotesPayable", "NotesAndLoansPayableCurrent"),
    *("CommercialPaper", "OtherShortTermBorrowings", "NotesPayableCurrent", "LinesOfCreditCurrent"),
)
DEBT_CURRENT = ("DebtCurrent",)
CONVERTIBLE_NONCURRENT = ("ConvertibleDebtNoncurrent", "ConvertibleLongTermNotesPayable")
CONVERTIBLE_CURRENT = ("ConvertibleDebtCurrent", "ConvertibleNotesPayableCurrent")
DEBT_OTHER_CURRENT = (
    *("SeniorNotesCurrent", "SecuredDebtCurrent", "UnsecuredDebtCurrent", "LoansPayableCurrent"),
    *("LinesOfCreditCurrent", "NotesAndLoansPayable"),
)
DEBT_OTHER = (
    *("SeniorNotes", "SecuredDebt", "UnsecuredDebt", "LineOfCredit", "LongTermLineOfCredit", "LongTermNotesPayable"),
    *("BondsIssued", "NoncurrentPortionOfNoncurrentBondsIssued"),
)
# Where debt is tagged only by kind: the kinds, the other lines, and the total that all of them must add up to.
DEBT_BY_KIND = (
    (
        (
            *("SeniorNotes", "UnsecuredDebt", "SecuredDebt", "LineOfCredit", "LoansPayable", "NotesPayable"),
            *("CommercialPaper", "ConvertibleNotesPayable", "SubordinatedDebt", "OtherLongTermDebt"),
        ),
        (
            *("AccountsPayableAndAccruedLiabilitiesCurrentAndNoncurrent", "AccountsPayableCurrentAndNoncurrent"),
            *("AccruedLiabilitiesCurrentAndNoncurrent", "InterestPayableCurrentAndNoncurrent", "OtherLiabilities"),
            *("DividendsPayableCurrentAndNoncurrent", "OperatingLeaseLiability", "DeferredIncomeTaxLiabilitiesNet"),
            *("SecurityDepositLiability", "BelowMarketLeaseNet", "ContractWithCustomerLiability"),
            "LiabilitiesOfDisposalGroupIncludingDiscontinuedOperation",
        ),
        "Liabilities",
    ),
    (
        (
            *("LongtermBorrowings", "NoncurrentPortionOfNoncurrentBondsIssued"),
            *("CurrentPortionOfLongtermBorrowings", "ShorttermBorrowings"),
        ),
        ("LeaseLiabilities",),
        "LiabilitiesArisingFromFinancingActivities",
    ),
)
DEBT_BEFORE_DISCOUNT = "DebtInstrumentCarryingAmount"
DEBT_NEXT_YEAR = "LongTermDebtMaturitiesRepaymentsOfPrincipalInNextTwelveMonths"
# Liabilities that are not borrowings. Each line of a balance sheet is tagged with one concept of its group.
OWED_WITHIN_YEAR = (
    ("AccountsPayableAndAccruedLiabilitiesCurrent", "AccountsPayableCurrent", "AccountsPayableTradeCurrent"),
    ("AccruedLiabilitiesCurrent", "AccruedLiabilitiesAndOtherLiabilities"),
    ("ContractWithCustomerLiabilityCurrent", "DeferredRevenueCurrent"),
    ("OperatingLeaseLiabilityCurrent",),
    ("BusinessCombinationContingentConsiderationLiabilityCurrent",),
)
OWED_LATER = (
    ("ContractWithCustomerLiabilityNoncurrent", "DeferredRevenueNoncurrent"),
    ("OperatingLeaseLiabilityNoncurrent",),
    ("BusinessCombinationContingentConsiderationLiabilityNoncurrent",),
    ("DeferredIncomeTaxLiabilitiesNet", "DeferredTaxLiabilitiesNoncurrent"),
    ("OtherLiabilitiesNoncurrent",),
)
DEBT = frozenset(
    (*DEBT_COMBINED, *DEBT_LONG, *DEBT_NONCURRENT, *DEBT_MATURING, *DEBT_SHORT, *DEBT_CURRENT, *DEBT_OTHER)
).union(DEBT_OTHER_CURRENT, CONVERTIBLE_NONCURRENT, CONVERTIBLE_CURRENT, *(kinds for kinds, _, _ in DEBT_BY_KIND))

_BANK_ONLY = {"net_interest_income", "noninterest_expense", "credit_provision", "deposits"}
_TRADING = {"cost_of_revenue", "gross_profit", "capital_spending", "free_cash_flow", "receivables", "inventory"}
_LIQUIDITY = {"cash_and_investments", "long_term_securities", "debt_securities", "debt_current"}
MEANINGLESS: dict[Kind, set[str]] = {
    "general": _BANK_ONLY | {"premiums"},
    "bank": _TRADING | _LIQUIDITY | {"operating_income", "cash", "debt", "premiums"},
    "insurer": _TRADING | _BANK_ONLY | _LIQUIDITY,
    "reit": _TRADING | _BANK_ONLY | {"premiums"},
}


def concepts_of(*groups: tuple[Recipe, ...]) -> frozenset[str]:
    return frozenset(concept for recipes in groups for recipe in recipes for part in recipe for concept in part)


# The periods that these cover are the company's calendar.
HEADLINE = concepts_of(FLOWS["revenue"], FLOWS["net_income"][:2], FLOWS["operating_cash_flow"]) | {"ProfitLoss", COMMON}
SPENDING = concepts_of(FLOWS["capital_spending"]) | {"PaymentsToAcquireEquipmentOnLease", "PaymentsForFlightEquipment"}
ALL = (
    concepts_of(*FLOWS.values(), *BALANCES.values(), BANK_REVENUE, EPS, SHARES, CLAIMS, INTEREST, TO_COMMON, GOODWILL)
    | DEBT.union(SPENDING, DEPRECIATION, ALL_COSTS, *MAKE_REVENUE, [EXCISE])
    | {
        *CONTINUING_EPS.add,
        DEBT_BEFORE_DISCOUNT,
        DEBT_NEXT_YEAR,
        "LiabilitiesCurrent",
        "AssetsCurrent",
        *ANY_INVESTMENTS,
        *OTHER_CURRENT_ASSETS,
    }
    | {name for group in OWED_WITHIN_YEAR + OWED_LATER for name in group}
    | {name for _, others, total in DEBT_BY_KIND for name in (*others, total)}
    | {*WITHIN_REVENUE, "Assets", "RealEstateInvestmentPropertyNet", "InvestmentProperty", "InsuranceRevenue"}
)

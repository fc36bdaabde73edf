"""Which XBRL concepts make each metric, under US GAAP and IFRS, best first."""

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
    "cost_of_revenue": _each("CostOfRevenue", "CostOfSales", "CostOfGoodsAndServicesSold"),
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
    "operating_cash_flow": _each(
        "NetCashProvidedByUsedInOperatingActivities",
        "CashFlowsFromUsedInOperatingActivities",
        "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations",
    ),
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
BALANCES: dict[str, tuple[Recipe, ...]] = {
    "cash": _each("CashAndCashEquivalentsAtCarryingValue", "CashAndCashEquivalents"),
    "receivables": _each(
        "ReceivablesNetCurrent",
        "AccountsReceivableNetCurrent",
        "AccountsNotesAndLoansReceivableNetCurrent",
        "CurrentTradeReceivables",
        "TradeAndOtherCurrentReceivables",
    ),
    "inventory": _each(
        *("InventoryNet", "Inventories", "RetailRelatedInventoryMerchandise", "InventoryOperativeBuilders"),
        "InventoryNetOfAllowancesCustomerAdvancesAndProgressBillings",
    ),
    "deposits": _each("Deposits", "DepositsFromCustomers"),
    "equity": _each("StockholdersEquity", "EquityAttributableToOwnersOfParent", "PartnersCapital"),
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
DEBT = frozenset(
    (*DEBT_COMBINED, *DEBT_LONG, *DEBT_NONCURRENT, *DEBT_MATURING, *DEBT_SHORT, *DEBT_CURRENT, *DEBT_OTHER)
).union(DEBT_OTHER_CURRENT, CONVERTIBLE_NONCURRENT, CONVERTIBLE_CURRENT, *(kinds for kinds, _, _ in DEBT_BY_KIND))

_BANK_ONLY = {"net_interest_income", "noninterest_expense", "credit_provision", "deposits"}
_TRADING = {"cost_of_revenue", "gross_profit", "capital_spending", "free_cash_flow", "receivables", "inventory"}
MEANINGLESS: dict[Kind, set[str]] = {
    "general": _BANK_ONLY | {"premiums"},
    "bank": _TRADING | {"operating_income", "cash", "debt", "premiums"},
    "insurer": _TRADING | _BANK_ONLY,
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
    | {*CONTINUING_EPS.add}
    | {name for _, others, total in DEBT_BY_KIND for name in (*others, total)}
    | {*WITHIN_REVENUE, "Assets", "RealEstateInvestmentPropertyNet", "InvestmentProperty", "InsuranceRevenue"}
)

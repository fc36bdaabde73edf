import pytest

from tests.equity.filer import Filer

LONG, MATURING = "LongTermDebtNoncurrent", "LongTermDebtCurrent"
NEXT_YEAR = "LongTermDebtMaturitiesRepaymentsOfPrincipalInNextTwelveMonths"


@pytest.mark.parametrize(
    ("tags", "debt"),
    [
        ({LONG: 80, MATURING: 10, "LongTermDebt": 90, "CommercialPaper": 5}, 95),
        ({LONG: 80, MATURING: 10, "DebtCurrent": 15, "CommercialPaper": 5}, 95),
        ({LONG: 80, MATURING: 10, "ShortTermBorrowings": 10}, 90),
        ({LONG: 80, MATURING: 10, "ShortTermBorrowings": 5, "CommercialPaper": 5}, 95),
        ({LONG: 80, MATURING: 10, "ShortTermBorrowings": 15, "CommercialPaper": 5}, 95),
        ({LONG: 80, "LongTermDebt": 90}, 90),
        ({LONG: 80, "DebtLongtermAndShorttermCombinedAmount": 80, "ShortTermBorrowings": 9}, 89),
        ({LONG: 0, MATURING: 0}, 0),
        ({LONG: 80, MATURING: 2, "NotesAndLoansPayable": 11, "CommercialPaper": 9, "LiabilitiesCurrent": 14}, 93),
        ({LONG: 80, "LongTermDebt": 80, MATURING: 7, "CommercialPaper": 8, NEXT_YEAR: 0}, 80),
        ({LONG: 80, "LongTermDebt": 80, MATURING: 7, NEXT_YEAR: 7}, 87),
        ({LONG: 80, "LongTermDebt": 80, MATURING: 7, "DebtInstrumentCarryingAmount": 88}, 87),
        ({LONG: 80, "LongTermDebt": 80, MATURING: 7}, None),
        ({MATURING: 600, "Liabilities": 710, "LiabilitiesCurrent": 700, "OtherLiabilitiesNoncurrent": 10}, 600),
        ({MATURING: 600, "Liabilities": 900, "LiabilitiesCurrent": 700}, None),
        ({"AccountsPayableCurrent": 6, "OperatingLeaseLiabilityNoncurrent": 4, "Liabilities": 10}, 0),
        ({"AccountsPayableCurrent": 6, "OtherLiabilitiesNoncurrent": 4, "Liabilities": 10}, None),
        ({"AccountsPayableCurrent": 6, "Liabilities": 10}, None),
        ({"ConvertibleDebtNoncurrent": 20}, 20),
        ({"LongTermDebt": 80, MATURING: 10}, None),
        ({"CommercialPaper": 5}, None),
        ({LONG: 5, "SeniorNotes": 100}, None),
        ({LONG: 80, MATURING: 10, "DebtLongtermAndShorttermCombinedAmount": 90, "ShortTermBorrowings": 20}, 110),
        ({LONG: 80, "LinesOfCreditCurrent": 60}, 140),
        ({LONG: 80, "CommercialPaper": 5, "OtherShortTermBorrowings": 2}, 87),
        ({LONG: 800, MATURING: 100, "ShortTermBorrowings": 96}, 996),
        ({LONG: 800, "LongTermDebtAndCapitalLeaseObligationsCurrent": 100, "ShortTermBorrowings": 96}, None),
        ({LONG: 35, MATURING: 4, "LongTermDebt": 67}, None),
        ({"LongTermDebt": 80, "ConvertibleDebtCurrent": 40}, None),
        ({LONG: 80, "ConvertibleDebtNoncurrent": 40}, None),
        ({LONG: 80, "LongTermDebt": 80, "ConvertibleDebtNoncurrent": 40}, 80),
        ({"SeniorNotes": 60, "SecuredDebt": 20, "OperatingLeaseLiability": 9, "Liabilities": 89}, 80),
        ({"SeniorNotes": 60, "SecuredDebt": 20, "OperatingLeaseLiability": 9, "Liabilities": 99}, None),
        ({"LongtermBorrowings": 9, "ShorttermBorrowings": 5, "LiabilitiesArisingFromFinancingActivities": 14}, 14),
    ],
)
def test_debt_counts_each_borrowing_once_or_is_left_out(tags, debt):
    filer = Filer().file("10-K", "2025-02-20", {"2024-01-01 2024-12-31": {"Revenues": 1}, "2024-12-31": tags})
    assert filer.values().get("debt:FY2024") == debt

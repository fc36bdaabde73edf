from datetime import date

from perdure.equity.analysis import income
from perdure.equity.analysis.panel import Panel
from perdure.equity.edgar.company import Company
from perdure.equity.figures.accounts import recent_accounts
from perdure.equity.market.trading import trading
from perdure.equity.note.figures import Table
from perdure.equity.note.links import Links
from perdure.plugin.sources import Close
from tests.equity.filer import EPS, SHARES, Filer

PRETAX = "IncomeLossFromContinuingOperationsBeforeIncomeTaxesExtraordinaryItemsNoncontrollingInterest"


def panel_of(filer):
    return Panel(recent_accounts(filer.history()))


def table_of(filer):
    return Table(panel_of(filer), (), Links(Company(ticker="TEST", cik=1, name="Test (fictional)")))


def two_years(weeks):
    filer = Filer()
    filer.year(filer.year(date(2022, 1, 2), weeks, 2022), weeks, 2023)
    return filer


def test_growth_on_a_shorter_quarter_says_so():
    assert "rose 33.3%, in 16 weeks against 12" in income.revenue(panel_of(two_years((12, 12, 12, 16)))).text


def test_incidental_revenue_does_not_lead():
    periods = {"2023-01-01 2023-12-31": {"Revenues": 1}, "2024-01-01 2024-12-31": {"Revenues": 3}}
    periods["2024-01-01 2024-12-31"]["OperatingIncomeLoss"] = -90
    assert income.revenue(panel_of(Filer().file("10-K", "2025-02-20", periods))).score == 1


def test_the_table_says_what_its_figures_are():
    year = {"Revenues": 4e8, "CostOfRevenue": 3e8, "NetIncomeLoss": 8e7, EPS: 2000, SHARES: 40_000}
    table = table_of(Filer().file("20-F", "2025-02-20", {"2024-01-01 2024-12-31": year}))
    assert "tags no gross profit" in table.gaps(preliminary=False) and "ordinary" in table.gaps(preliminary=False)
    assert "diluted shares 0.040m" in table.balances()


def test_the_workings_give_the_sum_behind_a_fourth_quarters_eps():
    filer = Filer().file("10-Q", "2024-11-01", {"2024-01-01 2024-09-30": {"NetIncomeLoss": 3e8, EPS: 3, SHARES: 1e8}})
    filer.file("10-K", "2025-02-20", {"2024-01-01 2024-12-31": {"NetIncomeLoss": 4e8, EPS: 4.04, SHARES: 9.9e7}})
    assert (
        "- Diluted EPS: FY2024 Q4 = (400 − 300 to common shares) ÷ (4 × 99.0m − 3 × 100.0m shares)."
        in table_of(filer).workings()
    )


def test_shares_that_own_a_small_part_of_the_business_are_not_set_against_all_its_revenue():
    def valuation(parents):
        last = {PRETAX: 50, "IncomeTaxExpenseBenefit": 10, "NetIncomeLoss": parents, SHARES: 100}
        panel = panel_of(two_years((13,) * 4).file("10-K", "2024-02-08", {"2023-10-01 2023-12-30": last}))
        return list(trading([Close(day=date(2024, 3, 1), price=52)], panel, (), None, date(2024, 3, 1)))[-1].text

    assert "10.0 times revenue" in valuation(40) and "times revenue" not in valuation(10)


def test_without_operating_income_a_note_has_pre_tax_income_and_names_a_write_down():
    then = {"Revenues": 9e8, "NetIncomeLoss": -1e7, PRETAX: -1e7, "GoodwillImpairmentLoss": 2e8}
    now = {"Revenues": 9e8, "NetIncomeLoss": 1e8, PRETAX: 1e8}
    filer = Filer().file("10-K", "2025-02-20", {"2023-01-01 2023-12-31": then, "2024-01-01 2024-12-31": now})
    assert "| Pre-tax income | −10 | 100 |" in table_of(filer).lines()
    assert "FY2023 bore impairments of $200m on goodwill." in income.earnings(panel_of(filer)).text

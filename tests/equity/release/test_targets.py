"""All the wording here is invented."""

from datetime import date

import pytest

from perdure.equity.edgar.filings import Filing
from perdure.equity.release.targets import guided_in, targets_of

Q2, YEAR = "FY2025 Q2", "FY2025"
FILING = Filing(accession="a", form="8-K", filed=date(2025, 5, 1))


@pytest.mark.parametrize(
    ("text", "figures"),
    [
        (
            "For the second quarter, the company expects revenue of $950 million to $1.1 billion.",
            [("revenue", Q2, "unstated", 950e6, 1.1e9)],
        ),
        (
            "Q2 outlook:|Net sales are expected to be between $4.0 and $4.2 billion.",
            [("revenue", Q2, "unstated", 4e9, 4.2e9)],
        ),
        (
            "Second quarter:|Revenue of $500 million, plus or minus $20 million.",
            [("revenue", Q2, "unstated", 480e6, 520e6)],
        ),
        (
            "For the second quarter ending June 30, 2025, we expect:|Gross margin of 41% +/- 1%",
            [("gross_margin", Q2, "unstated", 0.4, 0.42)],
        ),
        (
            "The company is raising its full-year 2025 adjusted EPS guidance from $4.00 to $4.20 to $4.10 to $4.30.",
            [("eps_diluted", YEAR, "adjusted", 4.1, 4.3)],
        ),
        (
            "We now expect fiscal 2025 EPS of $2.10 to $2.20, up from our prior range of $2.00 to $2.10.",
            [("eps_diluted", YEAR, "unstated", 2.1, 2.2)],
        ),
        (
            "For 2025, we expect revenue of $2.0 billion to $2.1 billion and adjusted EBITDA of $300 million.",
            [("revenue", YEAR, "unstated", 2e9, 2.1e9), ("ebitda", YEAR, "adjusted", 3e8, 3e8)],
        ),
        (
            "Full year:|EPS of $1.00 to $1.10 on a GAAP basis and $1.50 to $1.60 on an adjusted basis.",
            [("eps_diluted", YEAR, "GAAP", 1, 1.1), ("eps_diluted", YEAR, "adjusted", 1.5, 1.6)],
        ),
        ("Full year 2025 outlook:|Net sales growth of 3% to 5%", [("revenue_yoy", YEAR, "unstated", 0.03, 0.05)]),
        (
            "Fiscal 2025 (in millions) Prior Updated / Net sales $ 900 - $ 920 $ 910 - $ 930",
            [("revenue", YEAR, "unstated", 910e6, 930e6)],
        ),
        ("Full year 2025 / Low High / Diluted EPS $ 3.10 $ 3.30", [("eps_diluted", YEAR, "unstated", 3.1, 3.3)]),
        (
            "Q2 2025 Full year 2025 / Revenue $50 - $52 million $210 - $220 million",
            [("revenue", Q2, "unstated", 50e6, 52e6), ("revenue", YEAR, "unstated", 210e6, 220e6)],
        ),
        (
            "Second quarter:|Full year cost growth is expected to be in the mid-30% range.|Tax rate of 17%",
            [("tax_rate", Q2, "unstated", 0.17, 0.17)],
        ),
        ("Second quarter:|Full-year revenue of $5 billion.|EPS of $4.00.", [("revenue", YEAR, "unstated", 5e9, 5e9)]),
        ("Second quarter:|For fiscal 2026:|Revenue of $500 million.", [("revenue", "FY2026", "unstated", 5e8, 5e8)]),
    ],
)
def test_guidance_becomes_figures(text, figures):
    assert guided_in(text.split("|"), "FY2025 Q1") == figures


@pytest.mark.parametrize(
    "text",
    [
        "Revenue of $500 million.",
        "Second quarter:|Cloud revenue of $500 million.",
        "Second quarter:|Revenue from licences of $500 million.",
        "Second quarter and full year:|Revenue $5 billion to $6 billion",
        "First quarter:|Revenue of $500 million.",
        "Second quarter:|EPS of $(0.10) to $0.05.",
        "Second quarter:|Revenue growth of -2% to 1%.",
        "Second quarter:|Revenue is expected to increase 5% to $100 million.",
        "Second quarter:|Revenue growth of 5% to 7% on a constant currency basis.",
        "Second quarter:|Revenue of at least $500 million.",
        "Second quarter:|Revenue and EBITDA of $500 million and $50 million, respectively.",
        "The company raises its full-year revenue guidance by $50 million.",
        "The company increases full-year EPS guidance $0.05 to $4.10.",
        "Second half of 2025:|Revenue of $500 million.",
        "Full year 2025 / Prior guidance / Revenue $500 million",
        "Full year 2025 / Revenue $500 million $520 million",
    ],
)
def test_doubtful_words_give_no_figure(text):
    assert guided_in(text.split("|"), "FY2025 Q1") == []


def test_guidance_is_marked_against_the_last():
    def targets(text, earlier):
        passages = text.split("|")
        return targets_of(guided_in(passages, "FY2025 Q1"), FILING, passages, earlier)

    last = targets("Full year:|Revenue of $5 billion.|EPS of $4.00 to $4.40.|Capex of $90 million.", None)
    assert {each.change for each in last} == {None}
    now = targets(
        "Full year:|Revenue of $6 billion.|EPS of $4.10 to $4.30.|Capex of $80 million.|Tax rate of 9%.", last
    )
    assert [each.change for each in now] == ["raised", "kept", "cut", "new"] and now[0].was == (5e9, 5e9)
    gone = targets("We are withdrawing our guidance for revenue and EPS.", last)
    assert [(each.metric, each.change) for each in gone] == [("revenue", "withdrawn"), ("eps_diluted", "withdrawn")]

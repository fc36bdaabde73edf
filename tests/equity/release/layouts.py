"""Invented releases in the shapes that real ones take, each with the figures that it should give.

A line with bars is a table row, and `text*3` spans three columns. Any other line is a paragraph.
"""

import re
from itertools import groupby
from typing import NamedTuple


class Layout(NamedTuple):
    text: str
    period: str
    revenue: float | None
    net_income: float | None
    eps_diluted: float | None
    operating_cash_flow: float | None = None


def _plain(text, span, _):
    return f'<td colspan="{span}">{text}</td>'


def _split(text, span, row):
    """A spacer, then the sign, the digits and the closing bracket in a cell each."""
    if match := re.fullmatch(r"(\$?)(\(?[\d,.]*\d|—)(\)?%?)", text) if not re.fullmatch(r"20\d\d", text) else None:
        return f"<td>&nbsp;</td><td>{match[1]}</td><td><font>{match[2]}</font></td><td>{match[3]}</td>"
    return f'<td></td><td colspan="{4 * span - 2}"><b>{text.replace(" ", "<br>")}</b></td><td></td>'


def _merged(text, span, row):
    """An amount without a sign takes the sign's column too, and spacers are sometimes hidden."""
    if text.startswith("$"):
        return f'<td colspan="3" style="display:none"></td><td>$</td><td><div>{text[1:]}&#160;</div></td><td></td>'
    if re.fullmatch(r"\(?[\d,.]+\)?%?|—", text) and not re.fullmatch(r"20\d\d", text):
        return f'<td colspan="2">{text}</td><td></td>'
    return f'<td colspan="{3 * span}"><span>{text}</span></td>'


GENERATORS = {"plain": _plain, "split": _split, "merged": _merged}


def html_of(text, cell=_plain):
    parts = []
    for is_table, lines in groupby((line.strip() for line in text.strip().splitlines()), key=lambda line: "|" in line):
        if not is_table:
            parts += [f"<p>{line}</p>" for line in lines]
            continue
        parts.append("<table>")
        for row, line in enumerate(lines):
            label, *cells = (each.strip() for each in line.split("|"))
            spans = [re.fullmatch(r"(.*?)(?:\*(\d))?", each).groups() for each in cells]
            parts.append(f"<tr><td>{label}</td>{''.join(cell(t, int(n or 1), row) for t, n in spans)}</tr>")
        parts.append("</table>")
    return f"<html><body>{''.join(parts)}</body></html>"


LAYOUTS = {
    "bank with sequential quarters and preferred stock": Layout(
        """
        Harbor Bancorp Reports Second Quarter 2023 Earnings
        CONSOLIDATED STATEMENTS OF INCOME (Unaudited)
        (Dollars in thousands, except per share data)
        | Three Months Ended*3 | Six Months Ended*2
        | June 30, | March 31, | June 30, | June 30, | June 30,
        | 2023 | 2023 | 2022 | 2023 | 2022
        Interest income: |
        Loans | $60,000 | $55,000 | $41,000 | $115,000 | $80,000
        Total interest income | 60,000 | 55,000 | 41,000 | 115,000 | 80,000
        Total interest expense | 20,000 | 14,000 | 3,000 | 34,000 | 6,000
        Net interest income | 40,000 | 41,000 | 38,000 | 81,000 | 74,000
        Provision for credit losses | 1,000 | 900 | — | 1,900 | 100
        Net interest income after provision for credit losses | 39,000 | 40,100 | 38,000 | 79,100 | 73,900
        Non-interest income: |
        Other | 900 | 800 | 700 | 1,700 | 1,500
        Total non-interest income | 9,000 | 8,000 | 7,000 | 17,000 | 15,000
        Income tax expense | 3,000 | 3,100 | 2,900 | 6,100 | 5,800
        Net income | $12,500 | $13,000 | $11,000 | $25,500 | $22,000
        Preferred stock dividends | 500 | 500 | 500 | 1,000 | 1,000
        Net income available to common shareholders | $12,000 | $12,500 | $10,500 | $24,500 | $21,000
        Per common share data: |
        Basic earnings | $0.61 | $0.63 | $0.53 | $1.24 | $1.06
        Diluted earnings | 0.60 | 0.62 | 0.52 | 1.22 | 1.05
        Cash dividends | 0.20 | 0.20 | 0.18 | 0.40 | 0.36
        Average diluted shares outstanding | 20,010,000 | 20,100,000 | 20,050,000 | 20,055,000 | 20,000,000
        """,
        *("2023-04-01 2023-06-30 FY2023 Q2", 49_000e3, 12_500e3, 0.60),
    ),
    "bank with labelled quarters": Layout(
        """
        Keystone Financial reports net income of $1.2 billion for the quarter ended March 31, 2021
        Consolidated Income Statement
        ($ in millions, except per share data) | 1Q21 | 4Q20 | 1Q20 | % change 4Q20
        Net interest income | $3,000 | $3,050 | $3,200 | (2)%
        Noninterest income | 2,000 | 1,900 | 1,800 | 5
        Total net revenue | 5,000 | 4,950 | 5,000 | 1
        Applicable income taxes | 300 | 280 | 100 | 7
        Net income before noncontrolling interests | 1,210 | 1,110 | 510 | 9
        Net (income) loss attributable to noncontrolling interests | (10) | (10) | (10) | —
        Net income | $1,200 | $1,100 | $500 | 9
        Net income applicable to common stock | $1,150 | $1,050 | $450 | 10
        Earnings per common share | $1.16 | $1.06 | $0.46 | 9
        Diluted earnings per common share | $1.15 | $1.05 | $0.45 | 10
        """,
        *("2021-01-01 2021-03-31 FY2021 Q1", 5_000e6, 1_200e6, 1.15),
    ),
    "retailer with a 14-week quarter and percentages": Layout(
        """
        Fenwick Stores Reports Fourth Quarter and Fiscal 2023 Results
        Statements of Earnings
        (shares in thousands, dollars in millions)
        | 14 Weeks Ended*2 | 13 Weeks Ended*2 | 53 Weeks Ended | 52 Weeks Ended
        | February 3, 2024*2 | January 28, 2023*2 | February 3, 2024 | January 28, 2023
        | $ | % of sales | $ | % of sales | |
        Net sales | $4,293 | 97.1 | $4,200 | 97.2 | $14,219 | $15,092
        Credit card revenues, net | 127 | 2.9 | 119 | 2.8 | 474 | 438
        Total revenues | 4,420 | 100.0 | 4,319 | 100.0 | 14,693 | 15,530
        Cost of sales | (2,815) | (63.7) | (2,807) | (65.0) | (9,303) | (10,019)
        Income tax expense | (51) | (1.2) | (41) | (0.9) | (13) | (92)
        Net earnings | $134 | 3.0 | $119 | 2.8 | $134 | $245
        Earnings per share: |
        Basic | $0.83 | | $0.75 | | $0.83 | $1.53
        Diluted | $0.82 | | $0.74 | | $0.82 | $1.51
        Weighted-average shares outstanding: |
        Diluted | 164,600 | | 161,600 | | 163,400 | 162,100
        """,
        *("2023-10-29 2024-02-03 FY2023 Q4", 4_420e6, 134e6, 0.82),
    ),
    "grocer with a 16-week quarter and an unlabelled total": Layout(
        """
        Oakes Markets Reports First Quarter 2024 Results
        CONSOLIDATED STATEMENTS OF OPERATIONS
        (000's omitted)
        | Sixteen Weeks Ended*2
        | May 25, 2024 | May 20, 2023
        Revenues: |
        Merchandise sales | $900,000 | $880,000
        Fuel sales | 100,000 | 110,000
        | 1,000,000 | 990,000
        Costs and expenses: |
        Cost of merchandise | 700,000 | 690,000
        Income taxes | 9,000 | 8,000
        NET EARNINGS | $30,000 | $28,000
        Net earnings per common share - assuming dilution | $.60 | $.55
        """,
        *("2024-02-04 2024-05-25 FY2024 Q1", 1_000_000e3, 30_000e3, 0.60),
    ),
    "loss-maker with the prior year first": Layout(
        """
        Lumen Bio Announces Third Quarter 2022 Financial Results
        Condensed Consolidated Statements of Operations and Comprehensive Loss
        (in thousands, except share and per share amounts)
        | Three Months Ended September 30,*2 | Nine Months Ended September 30,*2
        | 2021 | 2022 | 2021 | 2022
        Collaboration revenue | $1,200 | $2,020 | $3,000 | $6,000
        Operating expenses: |
        Research and development<sup>(1)</sup> | 20,000 | 30,000 | 60,000 | 80,000
        Net loss | $(25,000) | $(34,500) | $(70,000) | $(95,000)
        Comprehensive loss | $(25,100) | $(34,900) | $(70,100) | $(96,000)
        Net loss per share attributable to common |
        stockholders, basic and diluted | $(0.63) | $(0.82) | $(1.80) | $(2.30)
        Shares used in computing net loss per share, basic and diluted | 39,700,100 | 42,073,000 | 1 | 1
        Reconciliation of GAAP to Non-GAAP Results
        | Three Months Ended September 30,*2
        | 2021 | 2022
        Net loss | $(25,000) | $(34,500)
        Non-GAAP net loss | $(20,000) | $(28,000)
        Non-GAAP net loss per share, diluted | $(0.50) | $(0.67)
        """,
        *("2022-07-01 2022-09-30 FY2022 Q3", 2_020e3, -34_500e3, -0.82),
    ),
    "losses printed without brackets, in whole dollars": Layout(
        """
        Tiny Pharma Reports First Quarter 2021 Results
        The net loss was $4.2 million.
        Statements of Operations
        | For the three months ended March 31,*2
        | 2021 | 2020
        Research and development | $3,000,100 | $2,000,000
        Net loss | $4,210,300 | $3,100,000
        Basic and diluted net loss per share | $0.21 | $0.17
        Weighted average shares outstanding | 20,049,000 | 18,200,000
        """,
        *("2021-01-01 2021-03-31 FY2021 Q1", None, -4_210_300, -0.21),
    ),
    "property company with minorities and funds from operations": Layout(
        """
        Corbel Properties Reports Fourth Quarter 2022 Results
        Consolidated Statements of Operations
        (in thousands)
        | Quarter Ended December 31,*2 | Year Ended December 31,*2
        | 2022 | 2021 | 2022 | 2021
        Revenues |
        Rental income | $200,000 | $180,000 | $780,000 | $700,000
        Expense reimbursements | 20,000 | 18,000 | 78,000 | 70,000
        Total revenues | 220,000 | 198,000 | 858,000 | 770,000
        Expenses |
        Property operating | 60,000 | 55,000 | 230,000 | 210,000
        Net income | 52,000 | 41,000 | 190,000 | 160,000
        Less: Net income attributable to non-controlling interests | (2,000) | (1,000) | (6,000) | (5,000)
        Net income attributable to Corbel Properties, Inc. | 50,000 | 40,000 | 184,000 | 155,000
        Preferred dividends | (5,000) | (5,000) | (20,000) | (20,000)
        Net income attributable to common stockholders | $45,000 | $35,000 | $164,000 | $135,000
        FFO per share - diluted | $1.10 | $1.00 | $4.30 | $4.00
        Net income per share available to common stockholders - diluted | $0.45 | $0.36 | $1.65 | $1.40
        Weighted average common shares - diluted | 100,100 | 97,000 | 99,400 | 96,400
        2023 Guidance
        | Quarter Ending March 31, 2023*2
        | Low | High
        Net income | $40,000 | $45,000
        """,
        *("2022-10-01 2022-12-31 FY2022 Q4", 220_000e3, 50_000e3, 0.45),
    ),
    "discontinued operations, with the period in the label column": Layout(
        """
        Garrow Industries Reports Fiscal 2021 Second-Quarter Results
        Three months ended March 31 (millions, except per share) | 2021 | 2020
        Sales | $2,500.5 | $2,400.0
        Cost of products sold | 1,800.0 | 1,750.0
        Provision for income taxes | 50.0 | 45.0
        Income from continuing operations | 200.0 | 180.0
        Loss from discontinued operations, net of tax | (20.0) | —
        Net income | 180.0 | 180.0
        Basic earnings per share: |
        Continuing operations | $2.02 | $1.82
        Discontinued operations | (0.20) | —
        Net income | $1.82 | $1.82
        Diluted earnings per share: |
        Continuing operations | $2.00 | $1.80
        Discontinued operations | (0.20) | —
        | $1.80 | $1.80
        Average shares outstanding: |
        Basic | 99.0 | 99.0
        Diluted | 100.0 | 100.0
        Statements of Cash Flows (millions)
        Six months ended March 31 | 2021 | 2020
        Net income | 350.0 | 340.0
        Net cash provided by operating activities | 500.0 | 450.0
        """,
        *("2021-01-01 2021-03-31 FY2021 Q2", 2_500.5e6, 180e6, 1.80),
    ),
    "insurer whose statement is cut by a page break": Layout(
        """
        Northgate Insurance Reports First Quarter 2020 Results
        Consolidated Statements of Income
        ($ in millions)
        | Three Months Ended March 31,*2
        | 2020 | 2019
        Premiums earned | $4,391 | $3,940
        Net investment income | 459 | 470
        Net realized capital gains (losses) | (231) | 163
        Total revenues | 4,619 | 4,573
        Benefits, losses and loss adjustment expenses | 2,916 | 2,685
        Income tax expense (benefit) | 71 | 145
        Net income (loss) | 273 | 630
        7
        Net income (loss) per common share |
        Basic | $0.76 | $1.74
        Diluted | $0.75 | $1.71
        Core earnings per diluted share | $1.34 | $1.39
        Statements of Cash Flows
        ($ in millions)
        | Three Months Ended March 31,*2
        | 2020 | 2019
        Net cash provided by (used in) |
        operating activities | (298) | 279
        """,
        *("2020-01-01 2020-03-31 FY2020 Q1", 4_619e6, 273e6, 0.75, -298e6),
    ),
    "reported and adjusted columns side by side": Layout(
        """
        Pell Foods Reports Third Quarter Fiscal 2024 Results
        Consolidated Statements of Earnings (in millions)
        | Quarter Ended Feb. 25, 2024*3
        | As Adjusted | Adjustments | As Reported
        Net sales | $5,100 | — | $5,099
        Cost of sales | 3,300 | 90 | 3,390
        Income taxes | 170 | (20) | 150
        Net earnings, including earnings attributable to noncontrolling interests | 747 | (70) | 677
        Net earnings attributable to: |
        Noncontrolling interests | 7 | — | 7
        Pell Foods | $740 | $(70) | $670
        Earnings per share — diluted | $1.29 | $(0.12) | $1.17
        """,
        *("2023-11-27 2024-02-25 FY2024 Q3", 5_099e6, 670e6, 1.17),
    ),
    "broker that nets interest within revenue, headed by quarter and year": Layout(
        """
        Ashby Securities Reports Second Quarter 2019 Results
        Statements of Earnings
        In millions, except per share amounts
        | Second Quarter*2 | Six Months*2
        | 2019 | 2018 | 2019 | 2018
        Commissions | $700 | $650 | $1,400 | $1,300
        Total revenues | 1,000 | 900 | 2,000 | 1,800
        Interest expense | 100 | 80 | 200 | 160
        Net revenues | 900 | 820 | 1,800 | 1,640
        Compensation expense | 500 | 450 | 1,000 | 900
        Net earnings | $120 | $100 | $230 | $200
        Diluted EPS | $1.50 | $1.22 | $2.88 | $2.44
        Diluted shares | 80.0 | 82.0 | 80.0 | 82.0
        Balance Sheets
        | 6/30/2019 | 12/31/2018
        Cash | $900 | $800
        """,
        *("2019-04-01 2019-06-30 FY2019 Q2", 900e6, 120e6, 1.50),
    ),
    "a parent named in its own line, and headings that share a row": Layout(
        """
        Price Core Corp Reports First Quarter 2022 Results
        April 28, 2022
        Statements of Income (Dollars and shares in millions)
        | Three Months Ended March 31*2 |
        | 2022 | 2021 | %
        Net sales | $900 | $800 | 13
        Operating expenses: |
        Cost of sales | 600 | 550 | 9
        Net income including noncontrolling interests | 104 | 84 | 24
        Less: noncontrolling interests | 4 | 4 | —
        Pricecorp's net income | $100 | $80 | 25
        Earnings per share attributable to Price Core: Basic | $2.04 | $1.63 | 25
        Diluted | $2.00 | $1.60 | 25
        Average shares outstanding: Basic | 49 | 49 | —
        Diluted | 50 | 50 | —
        """,
        *("2022-01-01 2022-03-31 FY2022 Q1", 900e6, 100e6, 2.00),
    ),
    "partners as a minority, and revenues with no total": Layout(
        """
        Dune Realty Reports First Quarter 2022 Results
        Statements of Operations (in thousands)
        | Three Months Ended March 31,*2
        | 2022 | 2021
        Revenues: |
        Sales | $9,000 | $8,000
        Rentals | 50,000 | 48,000
        Expenses: |
        Depreciation | 20,000 | 19,000
        Net income | 10,000 | 9,000
        Net income attributable to limited partners in the Operating Partnership | (1,000) | (900)
        Net income attributable to common shareholders | $9,000 | $8,100
        Net income per common share — basic and diluted | $0.30 | $0.27
        """,
        *("2022-01-01 2022-03-31 FY2022 Q1", None, 9_000e3, 0.30),
    ),
    "an EPS that income and shares do not bear out": Layout(
        """
        Doubtful Corp Reports First Quarter 2020 Results
        Net income was $50.0 million.
        Statements of Income (in thousands)
        | Three Months Ended March 31,*2
        | 2020 | 2019
        Revenue | $500,000 | $400,000
        Cost of revenue | 300,000 | 250,000
        Net income | 50,000 | 40,000
        Diluted net income per share | $0.80 | $0.40
        Diluted weighted average shares | 100,000 | 100,000
        """,
        *("2020-01-01 2020-03-31 FY2020 Q1", 500_000e3, 50_000e3, None),
    ),
    "quarterly trends, with a managed basis": Layout(
        """
        Second Quarter 2021 Supplement
        Consolidated Financial Highlights (in millions, except per share data)
        | Quarterly Trends*3
        | 2Q21 | 1Q21 | 2Q20
        Net revenue - reported | $3,040 | $3,200 | $3,300
        Net revenue - managed | 3,130 | 3,310 | 3,380
        Noninterest expense | 1,700 | 1,800 | 1,690
        Net income | 1,190 | 1,430 | 460
        Earnings per share - diluted | $3.78 | $4.50 | $1.38
        Balances
        | Jun 30, 2021 | Dec 31, 2020
        Loans | 90,000 | 88,000
        """,
        *("2021-04-01 2021-06-30 FY2021 Q2", 3_040e6, 1_190e6, 3.78),
    ),
    "a bank that puts its name before its income": Layout(
        """
        Fourth Quarter 2021 Supplement
        Summary Financial Data (in millions, except per share amounts)
        | Quarter ended*2
        | Dec 31, 2021 | Dec 31, 2020
        Total revenue | $2,080 | 1,840
        Noninterest expense | 1,310 | 1,480
        Alder Trust net income | 575 | 309
        Alder Trust net income applicable to common stock | 547 | 274
        Diluted earnings per common share | 1.38 | 0.66
        Diluted average common shares outstanding | 396.4 | 415.1
        """,
        *("2021-10-01 2021-12-31 FY2021 Q4", 2_080e6, 575e6, 1.38),
    ),
    "a bank that prints no income to common shares": Layout(
        """
        Birchgroup Financial Summary (In millions of dollars, except per share amounts)
        | 4Q | 3Q | 4Q
        | 2020 | 2021 | 2021
        Total revenues, net of interest expense | $1,680 | $1,740 | $1,700
        Total operating expenses | 1,140 | 1,170 | 1,350
        Income before income taxes | 540 | 590 | 396
        Income taxes | 110 | 120 | 77
        Net income before noncontrolling interests | 430 | 470 | 319
        Net income attributable to noncontrolling interests | 2 | 2 | 2
        Birchgroup's net income | $428 | $468 | $317
        Diluted earnings per share: |
        Birchgroup's net income | $1.92 | $2.15 | $1.46
        Preferred dividends | 26 | 26 | 25
        Average diluted shares | 209.7 | 205.6 | 200.1
        Balances
        | December 31, 2020 | December 31, 2021
        Loans | 67,000 | 66,000
        """,
        *("2021-10-01 2021-12-31 FY2021 Q4", 1_700e6, 317e6, 1.46),
    ),
    "segments whose statements read like the firm's": Layout(
        """
        First Quarter 2022 Earnings Results
        Consolidated Financial Summary (dollars in millions)
        | Quarter Ended*2
        | Mar 31, 2022 | Mar 31, 2021
        Net revenues |
        Securities | $760 | $850
        Wealth | 590 | 600
        Net revenues | $1,350 | $1,450
        Non-interest expenses | 900 | 950
        Net income applicable to Cedar |
        Securities | $219 | $260
        Wealth | 127 | 124
        Net income applicable to Cedar | $346 | $384
        Wealth Income Statement Information (dollars in millions)
        | Quarter Ended*2
        | Mar 31, 2022 | Mar 31, 2021
        Net revenues | $590 | $600
        Total non-interest expenses | 433 | 440
        Income before taxes | 157 | 160
        Provision for income taxes | 30 | 36
        Net income applicable to Cedar | $127 | $124
        """,
        *("2022-01-01 2022-03-31 FY2022 Q1", 1_350e6, 346e6, None),
    ),
    "a slide's words": Layout(
        "Fourth quarter 2021 results. Net income of $575 million, or $1.38 per diluted share, on revenue of $2,086 "
        "million. Consolidated results ($ in millions, except per share data) 4Q21 3Q21 4Q20 3Q21 4Q20 2021 2020 "
        "Net interest income $926 891 936 $35 (10) $3,578 3,996 Noninterest income 1,160 993 913 167 247 4,271 3,431 "
        "Total revenue 2,086 1,884 1,849 202 237 7,849 7,427 Income tax expense 171 152 57 19 114 558 (116) "
        "Net income $575 512 309 $63 266 $2,155 338 Diluted earnings per common share $1.38 1.17 0.66 $0.21 0.72 "
        "$4.95 0.43",
        *("2021-10-01 2021-12-31 FY2021 Q4", 2_086e6, 575e6, 1.38),
    ),
    "a slide of one quarter and its changes, on a managed basis": Layout(
        "4Q21 net income of $1.4B and EPS of $3.33. Financial results $B, except per share data $ O/(U) 4Q21 3Q21 4Q20 "
        "Net interest income $2.7 $0.5 $0.4 Noninterest revenue 1.6 (0.6) (0.2) Managed revenue1 4.3 (0.1) 0.2 "
        "Credit costs (0.3) 0.2 0.6 Net income $1.4 ($0.3) ($0.7) EPS – diluted $3.33 ($0.41) ($0.46)",
        *("2021-10-01 2021-12-31 FY2021 Q4", None, 1.4e9, 3.33),
    ),
    "a slide with rates among its rows, and a segment's after it": Layout(
        "Net income of $575 million, or $1.38 per diluted share, on revenue of $2,086 million. Results $ in millions "
        "4Q21 % Δ QoQ % Δ YoY Net interest income $926 4% (1)% Total revenue 2,086 11% 13% Income tax expense 171 13% "
        "NM Tax rate (%) 22.9 % 4 bps nm Net income $575 12% 86% Diluted earnings per common share $1.38 18% NM "
        "Consumer Banking $ in millions 4Q21 vs. 3Q21 vs. 4Q20 Total revenue 873 (7) 12 Net income $186 ($59) 50",
        *("2021-10-01 2021-12-31 FY2021 Q4", 2_086e6, 575e6, 1.38),
    ),
    "a fourth quarter whose headline looks ahead": Layout(
        """
        Elm Stores Reports Fiscal 2023 Results and Provides First Quarter Fiscal 2024 Guidance
        For fiscal 2024, the company expects growth. Its outlook for fiscal 2024 is below.
        Statements of Income (in millions)
        | 13 Weeks Ended*2 | 52 Weeks Ended*2
        | January 27, 2024 | January 28, 2023 | January 27, 2024 | January 28, 2023
        Net sales | $900 | $800 | $3,400 | $3,100
        Net income | 90 | 80 | 300 | 280
        Diluted earnings per share | $0.90 | $0.80 | $3.00 | $2.80
        """,
        *("2023-10-29 2024-01-27 FY2023 Q4", 900e6, 90e6, 0.90),
    ),
    "a scale that is nowhere given": Layout(
        """
        Vague Corp Reports First Quarter 2020 Results
        Statements of Income
        | Three Months Ended March 31,*2
        | 2020 | 2019
        Revenue | $500,000 | $400,000
        Net income | 50,000 | 40,000
        Diluted net income per share | $0.50 | $0.40
        """,
        *("2020-01-01 2020-03-31 FY2020 Q1", None, None, 0.50),
    ),
}

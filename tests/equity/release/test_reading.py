import csv
import gzip
from datetime import date

import pytest

from perdure.core.errors import InputError
from perdure.equity.edgar.facts import known_on
from perdure.equity.figures import concepts
from perdure.equity.figures.history import History
from perdure.equity.release.document import MAX_BYTES, MAX_DEPTH
from perdure.equity.release.reading import HEADLINE, read_release_file
from tests.equity.release.layouts import GENERATORS, LAYOUTS, html_of
from tests.support.shared import EDGAR, SHARED, needs_shared

BANK = html_of(LAYOUTS["bank with sequential quarters and preferred stock"].text)


@pytest.fixture
def read(tmp_path):
    def saved(data):
        (tmp_path / "release.htm").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_release_file(tmp_path / "release.htm")

    return saved


def period_of(figure):
    return f"{figure.period_start} {figure.period_end} {figure.fiscal_label}"


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_quarters_gaap_figures_and_nothing_doubtful(read, name, generator):
    layout = LAYOUTS[name]
    figures = read(html_of(layout.text, GENERATORS[generator]))
    wanted = {metric: value for metric in HEADLINE if (value := getattr(layout, metric)) is not None}
    assert {figure.metric: figure.value for figure in figures} == wanted
    assert set(map(period_of, figures)) == {layout.period}


@needs_shared
def test_every_figure_that_only_a_release_has_is_read():
    with (SHARED / "expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["how"].startswith("release only")]
    assert rows
    for row in rows:
        name, value = row["how"].split()[2].rstrip(";"), float(row["value"])
        if "first printed as" in row["how"]:
            value, _, name = row["how"].partition("first printed as ")[2].replace(";", "").split()[:3]
        figure = next(f for f in read_release_file(EDGAR / "releases" / f"{name}.htm") if f.metric == row["metric"])
        assert figure.value == float(value)
        assert period_of(figure) == f"{row['period_start']} {row['period_end']} {row['fiscal_label']}"


@needs_shared
@pytest.mark.parametrize("ticker", ["AAPL", "NVDA"])
def test_every_release_agrees_with_the_facts_as_first_filed(real, ticker):
    company = real.resolve(ticker)
    facts = real.facts(company, concepts.ALL, []).facts
    for path in sorted((EDGAR / "releases").glob(f"{ticker}-*")):
        figures = read_release_file(path)
        assert {figure.metric for figure in figures} >= set(HEADLINE[:3])
        day = min(fact.filed for fact in facts if fact.filed >= date.fromisoformat(path.stem[5:]))
        history = History(company, known_on([fact for fact in facts if day.year - fact.filed.year < 4], day), day)
        filed = {figure.metric: figure for figure in history.figures(history.quarters[-1])}
        for figure in figures:
            first = filed[figure.metric]
            rounding = 0.021 if first.estimate else 2e6 if first.formula else 0
            assert abs(figure.value - first.value) <= rounding and period_of(figure) == period_of(first), path.name


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(BANK.encode()),
        BANK.encode("utf-16"),
        BANK.replace("<tr>", "\r\n<TR>").encode("cp1252"),
        '<?xml version="1.0" encoding="latin-1"?>' + BANK.replace("</td>", "").replace("</tr>", ""),
        f"<DOCUMENT>\n<TYPE>8-K\n<TEXT>cover</TEXT></DOCUMENT><DOCUMENT>\n<TYPE>EX-99.1\n<TEXT>{BANK}</TEXT></DOCUMENT>",
        f"<table><tr><td>{BANK}</td></tr></table>",
    ],
    ids=["gzip", "utf-16", "windows", "unclosed", "submission", "framed"],
)
def test_a_release_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(BANK)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a release of quarterly results"),
        (bytes(range(256)) * 9, "is not text"),
        (BANK.replace("Three Months", "Twelve Months"), "not a release of quarterly results"),
        (BANK.replace(">2023<", ">2023 new basis<"), "not a release of quarterly results"),
        (html_of("Deliveries\n| Q3 2025\nModel A | 481,166"), "not a release of quarterly results"),
        (b"%PDF-1.7", "is a PDF"),
        (gzip.compress(BANK.encode())[:-20], "damaged gzip"),
        (gzip.compress(bytes(MAX_BYTES + 9), 1), "over the limit"),
        ("<div>" * (MAX_DEPTH + 1), "nested"),
    ],
    ids=["empty", "binary", "annual", "newest unclear", "deliveries", "pdf", "cut", "large", "deep"],
)
def test_what_is_not_a_quarterly_release_is_refused_with_the_cause(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


@pytest.mark.parametrize(
    ("sentence", "period"),
    [
        ("Results for the first quarter ended June 29, 2024.", "2024-03-31 2024-06-29"),
        ("Results for the first quarter.", "2024-04-01 2024-06-30"),
    ],
)
def test_a_heading_with_only_a_month_ends_on_the_day_that_a_sentence_gives(read, sentence, period):
    rows = [
        ("", "Three Months Ended June 2024", "Three Months Ended June 2023"),
        ("Net revenues", "900", "800"),
        ("Income tax expense", "20", "15"),
        ("Net income", "80", "60"),
    ]
    table = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    figures = read(f"<p>{sentence}</p><p>Consolidated Statements of Income (in millions)</p><table>{table}</table>")
    assert {f"{figure.period_start} {figure.period_end}" for figure in figures} == {period}

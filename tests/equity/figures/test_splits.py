import pytest

from tests.equity.filer import EPS, SHARES, Filer


@pytest.mark.parametrize(
    ("refiled", "ratios"),
    [
        ({"NetIncomeLoss": 600, EPS: 1.5, SHARES: 400}, [4]),
        ({"NetIncomeLoss": 600, EPS: 4.0, SHARES: 150}, [1.5]),
        ({"NetIncomeLoss": 600, EPS: 60.0, SHARES: 10}, [0.1]),
        ({"NetIncomeLoss": 600, EPS: 0.3}, [20]),
        ({"NetIncomeLoss": 300, EPS: 3.0, SHARES: 100}, []),
        ({"NetIncomeLoss": 300, EPS: 3.0}, []),
        ({"NetIncomeLoss": 600, EPS: 6.0, SHARES: 100_000}, []),
        ({"NetIncomeLoss": -90, EPS: -9.0, SHARES: 10}, []),
        ({"NetIncomeLoss": 500, EPS: 4.76, SHARES: 105}, []),
    ],
    ids=[
        *("forward", "three for two", "reverse", "no count", "restated", "restated with no count", "mended scale"),
        *("another company's after a merger", "a corrected count"),
    ],
)
def test_a_split_is_told_from_a_restatement_and_counted_once(refiled, ratios):
    filed = {"NetIncomeLoss": 600, EPS: 6.0, SHARES: 100}
    first, second = "2023-01-01 2023-03-31", "2023-04-01 2023-06-30"
    filer = Filer().file("10-Q", "2023-05-01", {first: filed}).file("10-Q", "2023-08-01", {second: filed})
    filer.file("10-Q", "2024-05-01", {first: refiled}).file("10-Q", "2024-08-01", {second: refiled})
    assert [split.ratio for split in filer.history().splits] == ratios


def test_a_split_is_dated_by_its_first_filing_though_a_table_of_quarters_lies_between():
    quarter = "2023-01-01 2023-03-31"
    filer = Filer().file("10-Q", "2023-05-01", {quarter: {"NetIncomeLoss": 7, EPS: 0.07, SHARES: 100}})
    filer.file("10-K", "2024-02-01", {quarter: {"NetIncomeLoss": 7, EPS: 0.07}})
    filer.file("10-Q", "2024-05-01", {quarter: {"NetIncomeLoss": 7, EPS: 0.04, SHARES: 200}})
    assert [(split.ratio, str(split.filed)) for split in filer.history().splits] == [(2, "2024-05-01")]

import pytest

from perdure.equity.checkpoints import Bar, Trend
from perdure.equity.note.share_basis import split_between


def state(values):
    bars = [Bar(label=f"FY{2020 + year}", value=value) for year, value in enumerate(values)]
    return {"trends": [Trend(title="Diluted EPS (USD)", bars=bars).model_dump()]}


@pytest.mark.parametrize(
    ("old", "new", "ratio"),
    [
        pytest.param([2.48, 3.71, 5.98], [0.25, 0.371, 0.598, 0.67], 10, id="a split"),
        pytest.param([-0.52, -0.61], [-4.16, -4.88], 1 / 8, id="a reverse split with losses"),
        pytest.param([1.1, 1.2, 2.0], [1.1, 1.2, 1.0], 1, id="one period restated"),
        pytest.param([2.0], [1.0], None, id="one period cannot tell a split from a restatement"),
        pytest.param([2.48, 3.71, 0.6], [0.25, 0.37, 0.6], None, id="the last was on the new basis already"),
        pytest.param([1.0, 0], [None, 0, 1.0], None, id="no period in common"),
    ],
)
def test_the_share_basis_is_read_from_the_periods_that_both_notes_show(old, new, ratio):
    assert split_between(state(old), state(new)) == ratio

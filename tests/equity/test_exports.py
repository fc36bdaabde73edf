import csv
import io

from lxml import html

from perdure.equity.checkpoints import Bar, Trend
from perdure.equity.fiction import NEW_FILING_DAY
from perdure.equity.note.exports import figures_csv
from perdure.equity.note.html import note_html, page_html
from perdure.equity.note.segment_charts import segment_charts
from tests.support.shared import needs_shared


def test_a_loss_hangs_below_the_axis_and_text_stays_text():
    bars = (Bar(label="FY2024", value=30, text="30"), Bar(label="FY2025"), Bar(label="FY2026", value=-10, text="−10"))
    drawn = html.fromstring(note_html("## Figures", {"trends": [Trend(title='"><script>', bars=bars).model_dump()]}))
    gain, loss = ({name: float(rect.get(name)) for name in ("y", "height")} for rect in drawn.iter("rect"))
    assert gain["y"] + gain["height"] == float(drawn.xpath("//line/@y1")[0]) == loss["y"]
    assert gain["height"] == 3 * loss["height"]
    assert drawn.xpath("//svg[@role='img']/@aria-label") == ['"><script>: FY2024 30; FY2026 −10']
    assert not drawn.xpath("//script | //@style") and "charts" not in note_html("## Figures", {})


def test_long_values_are_written_on_every_other_bar_back_from_the_latest():
    def written(value):
        bars = [Bar(label=f"FY{2024 + n // 4} Q{n % 4 + 1}", value=value + n, text=f"{value + n:,}") for n in range(8)]
        drawn = html.fromstring(note_html("## Figures", {"trends": [Trend(title="Revenue", bars=bars).model_dump()]}))
        return [text for text in drawn.xpath("//text/text()") if text[0].isdigit()]

    assert len(written(40_000)) == 8
    assert written(100_000) == ["100,001", "100,003", "100,005", "100,007"]


@needs_shared
def test_two_breakdowns_of_a_release_are_titled_by_their_largest_parts(desk, real):
    titles = [chart.title for chart in segment_charts(desk.cover(real, "AAPL", "2024-11-05").state)]
    assert len(set(titles)) == len(titles)
    assert [title.partition(" (USD")[0] for title in titles if "release" in title] == [
        "Revenue in the release: Americas, Europe and 3 more",
        "Revenue in the release: iPhone, Services and 3 more",
    ]


def test_a_note_is_a_page_that_loads_nothing_and_a_csv_that_runs_nothing(desk, open_at, folder):
    note = desk.cover(open_at(folder), "QUILL", NEW_FILING_DAY)
    page = html.fromstring(page_html("<b>Title", note.markdown, note.state))
    assert len(page.xpath("//div[@class='charts']/svg")) == 4 and page.findtext(".//title") == "<b>Title"
    assert not page.xpath("//script | //link | //@src")

    figure = note.figures[0].model_copy(update={"value": -5, "unit": "\t=1+1", "formula": "-2;=3"})
    [row] = csv.DictReader(io.StringIO(figures_csv([figure])))
    assert (row["value"], row["unit"], row["formula"]) == ("-5", "\t'=1+1", "'-2;'=3")

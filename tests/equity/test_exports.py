import csv
import io

from lxml import html

from perdure.equity.checkpoints import Bar, Trend
from perdure.equity.fiction import NEW_FILING_DAY
from perdure.equity.note.exports import figures_csv
from perdure.equity.note.html import note_html, page_html


def test_a_loss_hangs_below_the_axis_and_text_stays_text():
    bars = (Bar(label="FY2024", value=30, text="30"), Bar(label="FY2025"), Bar(label="FY2026", value=-10, text="−10"))
    drawn = html.fromstring(note_html("## Figures", {"trends": [Trend(title='"><script>', bars=bars).model_dump()]}))
    gain, loss = ({name: float(rect.get(name)) for name in ("y", "height")} for rect in drawn.iter("rect"))
    assert gain["y"] + gain["height"] == float(drawn.xpath("//line/@y1")[0]) == loss["y"]
    assert gain["height"] == 3 * loss["height"]
    assert drawn.xpath("//svg[@role='img']/@aria-label") == ['"><script>: FY2024 30; FY2026 −10']
    assert not drawn.xpath("//script | //@style") and "charts" not in note_html("## Figures", {})


def test_a_note_is_a_page_that_loads_nothing_and_a_csv_that_runs_nothing(desk, open_at, folder):
    note = desk.cover(open_at(folder), "QUILL", NEW_FILING_DAY)
    page = html.fromstring(page_html("<b>Title", note.markdown, note.state))
    assert len(page.xpath("//div[@class='charts']/svg")) == 4 and page.findtext(".//title") == "<b>Title"
    assert not page.xpath("//script | //link | //@src")

    figure = note.figures[0].model_copy(update={"value": -5, "unit": "\t=1+1", "formula": "-2;=3"})
    [row] = csv.DictReader(io.StringIO(figures_csv([figure])))
    assert (row["value"], row["unit"], row["formula"]) == ("-5", "\t'=1+1", "'-2;'=3")

import pytest

from perdure.equity.report.reading import Report
from perdure.equity.report.risks import RiskFactors, concerns_in
from tests.equity.report.inline import Page

SUPPLY = "We buy every motor from one plant in one town, and have no second source for any of them at present."
DOUBT = "substantial doubt about our ability to continue as a going concern"


def paragraphs(*texts):
    return Report(Page().text(*texts).html().encode(), "report").paragraphs


def test_a_reworded_risk_is_neither_new_nor_gone():
    def risks(*texts):
        return RiskFactors(paragraphs("Item 1A. Risk Factors", "*Risks of Our Business*", *texts, "Item 2. Properties"))

    pandemic, tariffs = (
        "A pandemic has closed our plants and could again.",
        "New tariffs on steel could raise what we pay.",
    )
    then = risks("*We depend on a single supplier of motors.*", SUPPLY, f"*{pandemic}*", "Staff may fall ill.")
    now = risks("*Losing our sole vendor would halt all production lines.*", SUPPLY, f"*{tariffs}* Duties may double.")
    assert (now.lacking_in(then), then.lacking_in(now)) == ((tariffs,), (pandemic,))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"These conditions raise {DOUBT}.", "going_concern"),
        (f"Our plans do not alleviate the {DOUBT}.", "going_concern"),
        (f"There is {DOUBT}, and we may have to seek protection from creditors.", "going_concern"),
        (f"If we cannot raise money, there could be {DOUBT}.", None),
        (f"We evaluated whether there are conditions that raise {DOUBT}.", None),
        (f"These conditions raised {DOUBT}. Our plans alleviate that doubt, as noted below.", None),
        (f"These conditions do not raise {DOUBT}.", None),
        ("Our disclosure controls and procedures were not effective due to a material weakness.", "material_weakness"),
        ("Management identified a material weakness in the accounting for inventory.", "material_weakness"),
        ("We identified no material weakness.", None),
        ("The previously identified material weakness has been remediated.", None),
        ("Our audit included assessing the risk that a material weakness exists.", None),
    ],
)
def test_only_a_doubt_or_weakness_that_is_asserted_counts(text, kind):
    found = concerns_in(paragraphs("Item 4. Controls and Procedures", text), "a")
    assert [(each.kind, each.quote.text) for each in found] == [(kind, text)] * bool(kind)


def test_a_paragraph_cut_by_a_page_is_whole_again():
    first, second = "Revenue rose by a tenth in the third quarter, and it did so mainly because of", "higher prices."
    assert [each.text for each in paragraphs(first, "25", "Table of Contents", second)] == [f"{first} {second}"]

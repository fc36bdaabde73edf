"""What an application builds its pages from, on a page of this module's own."""

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import DictLoader
from playwright.sync_api import expect

from perdure.plugin.pages import CurrentListing
from perdure.server.console import rendering
from perdure.server.guards import POLICY
from tests.support.browser import check_page
from tests.support.serving import serving

TEMPLATE = """
{% extends "base.html" %}
{% import "parts.html" as parts with context %}
{% block title %}Fruit{% endblock %}
{% block main %}
<h1>Fruit</h1>
{{ parts.bar_chart("Profit", ["Q1", "Q2", "Q3"], {"North": [30, -10, none], "<South>": [10, -20, 5]}, stacked=true) }}
{{ parts.search("Search fruit") }}
{% call parts.table("Fruit", cards=true) %}
<tr><th>Name</th></tr>{% for name in fruit.rows %}<tr><td>{{ name }}</td></tr>{% endfor %}
{% endcall %}
{% if not fruit.rows %}{% call parts.empty("No fruit") %}Plant some.{% endcall %}{% endif %}
{{ parts.pages(fruit) }}
{% endblock %}
"""
FAULTS = {
    "axe": ("<input>", "does not pass axe"),
    "overflow": ('<svg aria-hidden="true" width="5000"></svg>', "wider than"),
    "policy": ("<script>1</script>", "content policy"),
}


@pytest.fixture(scope="module")
def address():
    app = FastAPI()
    app.mount("/static", StaticFiles(packages=[("perdure.server.console", "static")]))

    @app.get("/fruit")
    def fruit(request: Request, listing: CurrentListing, fault: str = ""):
        names = [f"{kind} {number}" for kind in ("Apple", "Pear") for number in range(60)]
        html = rendering.page(request, "fruit", fruit=listing.page_of(list(filter(listing.matches, names)))).body
        added = FAULTS[fault][0] if fault else ""
        return HTMLResponse(html.decode().replace("</h1>", f"</h1>{added}"), 200, {"Content-Security-Policy": POLICY})

    with pytest.MonkeyPatch.context() as patch, serving(app) as served:
        loader = rendering._templates.loader
        patch.setattr(loader, "loaders", [*loader.loaders, DictLoader({"fruit.html": TEMPLATE})])
        yield served


def test_search_and_pages_keep_the_rest_of_the_address(tab, address):
    tab.goto(f"{address}/fruit?colour=red%26green&page=3")
    tab.get_by_role("searchbox").fill("pear")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**q=pear")
    tab.get_by_role("link", name="Next").click()
    expect(tab).to_have_url(f"{address}/fruit?colour=red%26green&q=pear&page=2")
    expect(tab.get_by_role("group", name="Fruit").locator("td")).to_have_text([f"Pear {n}" for n in range(50, 60)])
    expect(tab.get_by_role("link", name="Next")).to_have_count(0)
    tab.goto(f"{address}/fruit?q=<b>plum")
    expect(tab.get_by_text("Nothing matches “<b>plum”")).to_be_visible()


def test_a_chart_stacks_losses_below_zero_and_has_a_table(tab, address):
    tab.goto(f"{address}/fruit?q=pear+7")
    zero = float(tab.locator("line.zero").get_attribute("y1"))
    bars = tab.locator("rect").evaluate_all("all => all.map(bar => [bar.y.baseVal.value, bar.height.baseVal.value])")
    unit = bars[0][1] / 30
    spans = [(round((zero - top) / unit), round((zero - top - height) / unit)) for top, height in bars]
    assert spans == [(30, 0), (40, 30), (0, -10), (-10, -30), (5, 0)]
    tab.get_by_text("Values of Profit").click()
    expect(tab.get_by_role("row", name="Q3").locator("td")).to_have_text(["–", "5"])
    expect(tab.get_by_role("columnheader", name="<South>")).to_be_visible()
    check_page(tab)


@pytest.mark.parametrize("tab", ["phone"], indirect=True)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_check_of_a_page_notices(tab, address, fault):
    tab.goto(f"{address}/fruit?q=pear+7&fault={fault}")
    with pytest.raises(AssertionError, match=FAULTS[fault][1]):
        check_page(tab)

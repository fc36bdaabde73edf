import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from perdure.tools.mcp.names import Selection, model_name, selection_of


@given(st.text(min_size=1), st.text(max_size=128))
def test_every_name_fits_every_provider_and_belongs_to_its_server(server, tool):
    name = model_name(server, tool)
    assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name)
    assert Selection(server).covers(name)


def test_names_that_are_fitted_alike_stay_apart():
    servers = ["a", "a_", "_a", "a__b", "a_b", "a.b", "a b", "1", "mcp1", "s" * 30, "s" * 31]
    tools = ["c", "_c", "b__c", "b.c", "b_c", "t" * 100, "t" * 101]
    pairs = list(itertools.product(servers, tools))
    assert len({model_name(*pair) for pair in pairs}) == len(pairs)


def test_a_reference_selects_a_server_or_one_tool():
    servers = ["git", "git.hub"]
    assert selection_of("git.hub", servers) == Selection("git.hub")
    assert {selection_of(each, servers) for each in ("git.log", "git/log", "git__log")} == {
        Selection("git", "git__log")
    }
    assert selection_of("git.hub.log", servers) == Selection("git.hub", model_name("git.hub", "log"))
    assert selection_of("git_log", servers) is None

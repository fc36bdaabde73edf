import base64

import pytest
from mcp import types

from perdure.core.mcp_settings import McpServer
from perdure.tools.mcp.entries import Entry
from perdure.tools.mcp.results import binary_part, value_of
from tests.support.pictures import png


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (['{ "a": 1 }'], {"a": 1}, '{ "a": 1 }'),
        (["7"], {"result": "7"}, "7"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        (["Found 2."], {"ids": [1, 2]}, 'Found 2.\n{"ids": [1, 2]}'),
        ([], [], "[]"),
        ([], None, "The call succeeded, and gave no content."),
    ],
)
def test_a_structured_result_is_shown_unless_the_text_repeats_it(texts, structured, shown):
    content = [types.TextContent(text=text) for text in texts]
    result = types.CallToolResult(content=content, structured_content=structured)
    assert value_of(result, Entry("shop", McpServer(command="x"))) == shown


def test_an_image_becomes_an_attachment():
    assert binary_part(base64.b64encode(png()).decode(), "image/png").data == png()

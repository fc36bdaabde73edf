"""What a server's result becomes for the model."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress

from mcp import types

from perdure.core.errors import InputError, PerdureError
from perdure.llm.attachments import Attachment
from perdure.tools.mcp.entries import Entry

MAX_ERROR_CHARACTERS = 20_000


class ToolError(PerdureError):
    """The server answered that the call failed. The model is told, and may try something else."""


def value_of(result: types.CallToolResult, entry: Entry, warning: str | None = None) -> object:
    """Text, or a list of texts and attachments. Raises ToolError for a result that is marked `isError`."""
    parts = [entry.without_credentials(part) for part in (*([warning] if warning else []), *_parts(result))]
    text = "\n".join(part for part in parts if isinstance(part, str))
    if result.is_error:
        raise ToolError(text[:MAX_ERROR_CHARACTERS] or "The server gave no reason.")
    if not all(isinstance(part, str) for part in parts):
        return parts
    return text or "The call succeeded, and gave no content."


def binary_part(data: str, media_type: str | None) -> object:
    """An image, a sound or a file, whose `data` is in base64."""
    with suppress(ValueError, InputError):  # A model takes only some kinds and sizes.
        return Attachment(base64.b64decode(data))
    size = len(data.rstrip("=")) * 3 // 4
    return f"[{media_type or 'binary data'}, {size:,} bytes: not shown]"


def _parts(result: types.CallToolResult) -> Iterator[object]:
    yield from map(_part, result.content)
    structured = result.structured_content
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if structured is not None and not _says_the_same(texts, structured):
        yield json.dumps(structured, ensure_ascii=False)


def _part(block: types.ContentBlock) -> object:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return binary_part(resource.blob, resource.mime_type)
        case types.ImageContent() | types.AudioContent():
            return binary_part(block.data, block.mime_type)
    return f"[Content of type {block.type}: not shown]"


def _says_the_same(texts: list[str], structured: object) -> bool:
    """Most servers repeat the structured result as text, and a model should not pay to read it twice.

    Since it once had to be an object, they put any other value under one key, and a list in a text for each item.
    """
    values = [structured, *(structured.values() if isinstance(structured, dict) and len(structured) == 1 else ())]
    readings = (texts, list(map(_parsed, texts)))
    return bool(texts) and any(value in (reading, reading[0]) for value in values for reading in readings)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

"""Text, files and replies from outside."""

from perdure.core.exports import csv_text, markdown_table, markdown_text
from perdure.core.files import decode, read_bytes, read_text, write_atomically
from perdure.core.keys import digest
from perdure.core.names import check_name
from perdure.core.text import markdown_html, one_line, printable, storable, suggest
from perdure.core.waiting import retry_after, wait_until

__all__ = [
    "check_name",
    "csv_text",
    "decode",
    "digest",
    "markdown_html",
    "markdown_table",
    "markdown_text",
    "one_line",
    "printable",
    "read_bytes",
    "read_text",
    "retry_after",
    "storable",
    "suggest",
    "wait_until",
    "write_atomically",
]

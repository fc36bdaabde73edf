"""The manual's pages, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    file: str | None
    """The name under which a reader saves it."""
    text: str


def blocks_of(page):
    found = []
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "fence":
            named = re.search(r'title="(.+)"', token.info) or re.match(r"# ([\w/]+\.\w+)\n", token.content)
            found.append(Block(token.info.partition(" ")[0], named and named[1], token.content))
    return found


def commands_of(block):
    """Each command of an `sh` or `console` block, with the lines that the page shows as its output."""
    commands = []
    for line in block.text.replace("\\\n", " ").splitlines():
        if block.language == "sh" or line.startswith("$ "):
            commands.append((line.removeprefix("$ "), []))
        else:
            commands[-1][1].append(line)
    return commands


def table(headings, rows):
    def cell(value):
        return " ".join(str(value).split()).replace("|", "\\|")

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (headings, ["---"] * len(headings), *rows))

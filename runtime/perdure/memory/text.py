"""Text as retrieval sees it: chunks to embed, and terms to match."""

import re
import threading
import unicodedata
import zlib
from functools import lru_cache

import numpy as np
import Stemmer

CHUNK = 1000  # About the 256 tokens that the smallest supported model reads.
_HEAD = 2600  # About the 512 tokens that the default one reads.
_TITLE = 150

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese have no spaces, so each character is a word.
_WORD = re.compile(rf"[{_UNSPACED}]|\d+(?:[.,]\d+)+|[^\W_{_UNSPACED}]+")
# Runs of scripts in which a word has no spaces around it. Korean has spaces, and attaches particles to its words.
_SYLLABIC = rf"{_UNSPACED}\uac00-\ud7a3"
_RUN = re.compile(rf"([{_SYLLABIC}]+|[\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff]+)")
_IS_SYLLABIC = re.compile(rf"[{_SYLLABIC}]")
_TABLE_CELL = re.compile(r"(?<!\S)(?!(?:19|20)\d\d\b)[$(\-—–]*[\d.,]*[)%]*(?!\S)")
_SPEAKER = re.compile(r"\s*([^\W\d_][\w.'-]*)(?: [\w.'-]+){0,2}: ")
_STOP_TEXT = """
a about after again all also am an and any are as at be because been before being both but by can could d did do does
doing don during each for from had has have having he her here hers herself him himself his how i if in into is it its
itself just ll m me more most my myself no nor not of off on once only or other our ours out over re s same she should
so some such t than that the their theirs them then there these they this those through to too until up ve very was we
were what when where which while who whom whose why will with would you your yours
"""
_STOP = frozenset(_STOP_TEXT.split())
_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
# A full stop after an initial or a usual abbreviation does not end a sentence.
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|Co|No|vs)\.)(?<!\b(?:Inc|Ltd|Mrs)\.) +(?![a-z])|\n")
_stemmer = Stemmer.Stemmer("english")
_stemmer_lock = threading.Lock()


def chunks(text: str) -> list[str]:
    """Cut at the ends of lines or sentences where possible. Joined, the pieces are the text."""
    pieces = []
    while len(text) > CHUNK:
        ends = (text.rfind(mark, CHUNK // 2, CHUNK) for mark in ("\n", ". ", " "))
        end = next((end + 1 for end in ends if end >= 0), CHUNK)
        pieces.append(text[:end])
        text = text[end:]
    return [*pieces, text]


def title(text: str) -> str:
    """The first line of a long text, if it is short enough to be a title."""
    line = text[: _TITLE + 1].lstrip().partition("\n")
    return line[0].strip() if len(text) > CHUNK and line[1] else ""


def passages(text: str) -> list[str]:
    """What is embedded for each chunk. The first stands for the whole text, and the others keep its title.

    A long text's figures are left to keyword search: a table's would use up the embedder's tokens.
    """
    _, *rest = chunks(text)
    if not rest:
        return [text]
    heading = title(text)
    return [_without_cells(text[: 2 * _HEAD])[:_HEAD], *(f"{heading}\n{_without_cells(each)}".strip() for each in rest)]


def words(text: str) -> list[str]:
    """Lower-cased and without accents. A figure keeps its point and loses its commas."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return [word.replace(",", "") for word in _WORD.findall(plain)]


def word_spans(text: str) -> list[tuple[str, int, int]]:
    """Each word with where it starts and ends. Escapes such as \\n, and the mark of an erasure, are no words."""
    plain = re.sub(r"\\[nrt]|\[erased\]", lambda found: " " * len(found[0]), text)
    return [("".join(words(found[0])), *found.span()) for found in _WORD.finditer(plain)]


def sentences(text: str) -> list[str]:
    return [sentence for part in _BREAK.split(text) if (sentence := part.strip())]


def figures(text: str) -> list[float]:
    return [float(figure.replace(",", "")) for figure in _FIGURE.findall(text)]


def shape(text: str) -> str:
    """What is left of a sentence without its figures."""
    return " ".join(words(_FIGURE.sub("0", text)))


def terms(text: str) -> list[int]:
    """The checksums of the stems of the words that carry meaning. They are stored: see `upgrade`."""
    parts = [text] if text.isascii() else _RUN.split(unicodedata.normalize("NFKC", text))
    found: list[int] = []
    for number, part in enumerate(parts):
        found += map(_term, _grams(part) if number % 2 else (word for word in words(part) if word not in _STOP))
    return found


def packed_terms(text: str) -> bytes:
    return np.array(terms(text), dtype="<u4").tobytes()


def speaker(text: str) -> int:
    """The term for the name in a line of the form `Name: words`, or 0."""
    label = _SPEAKER.match(text)
    return next(iter(terms(label[1])), 0) if label else 0


def speaker_label(text: str) -> str:
    label = _SPEAKER.match(text)
    return label[0] if label and "\n" not in label[0] else ""


def asks(text: str) -> bool:
    return text.rstrip().endswith("?")


def _grams(run: str) -> list[str]:
    """With no dictionary to find its words, a run stands for its short stretches, which a word inside it shares."""
    sizes = (1, 2) if _IS_SYLLABIC.match(run) else (2, 3)
    return [run[start : start + size] for start in range(len(run)) for size in sizes if start + size <= len(run)]


def _without_cells(text: str) -> str:
    return "\n".join(" ".join(_TABLE_CELL.sub("", line).split()) for line in text.split("\n"))


@lru_cache(maxsize=100_000)
def _term(word: str) -> int:
    with _stemmer_lock:
        return zlib.crc32(_stemmer.stemWord(word).encode())

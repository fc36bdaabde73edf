"""Text as retrieval sees it: chunks to embed, and terms to match."""

import re
import threading
import unicodedata
import zlib
from functools import lru_cache

import numpy as np
import Stemmer

CHUNK = 1000  # About the 256 tokens that the smallest supported model reads.

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese have no spaces, so each character is a word.
_WORD = re.compile(rf"[{_UNSPACED}]|\d+(?:[.,]\d+)+|[^\W_{_UNSPACED}]+")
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
    """The checksums of the stems of the words that carry meaning. They are stored, so a change needs a migration."""
    return [_term(word) for word in words(text) if word not in _STOP]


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


@lru_cache(maxsize=100_000)
def _term(word: str) -> int:
    with _stemmer_lock:
        return zlib.crc32(_stemmer.stemWord(word).encode())

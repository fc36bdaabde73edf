"""Tells when a model is going round in circles."""

import re
from collections.abc import Iterable, Sequence

from perdure.core.keys import digest
from perdure.core.model import Frozen

LONGEST_CYCLE = 4
SAME_CALLS = 3
SAME_RESULTS = 4
REMEMBERED_TURNS = 2 * LONGEST_CYCLE + 1
# A tool that is not `read_only` may be having an effect each time, however its results change.
MOST_WRITING_POLLS = 25

# What differs in every reply and is no progress: a time, a UUID, a long number, or an identifier.
_NOISE = re.compile(
    r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\b\d{10,}(?:\.\d+)?\b"
    r"|(?:#|(?:\b|_)id\W{1,4})[\w-]+|\b(?=\w{0,63}\d)(?=\w{0,63}[a-z])\w{8,64}\b",
    re.IGNORECASE,
)


class Trace(Frozen):
    """One turn's tool calls, as digests."""

    calls: str
    # None unless the results could have told the model something: any number of writes may rightly all say "ok".
    results: str | None = None
    # It changes when the same calls report progress.
    news: str | None = None
    # How many turns in a row have made these calls to tools that may write.
    writes: int = 0


def news_in(results: Iterable[str]) -> str:
    return digest(sorted(_NOISE.sub("", text[:20_000]) for text in results))[:16]


def extended(trail: Sequence[Trace], trace: Trace) -> tuple[Trace, ...]:
    if trace.results is None:
        before = trail[-1].writes if trail and trail[-1].calls == trace.calls else 0
        trace = trace.model_copy(update={"writes": before + 1})
    return (*trail, trace)[-REMEMBERED_TURNS:]


def find_loop(trail: Sequence[Trace]) -> str | None:
    """Name the loop that `trail` ends in, if it ends in one."""
    if trail and trail[-1].writes >= MOST_WRITING_POLLS:
        return "the same call again and again, of a tool that is not declared `read_only`"
    calls = [f"{trace.calls} {trace.news}" for trace in trail]
    if _ends_in_one(calls, SAME_CALLS):
        return "the same tool call again and again"
    for length in range(2, LONGEST_CYCLE + 1):
        if len(calls) >= 2 * length and calls[-length:] == calls[-2 * length : -length]:
            return f"a cycle of {length} tool calls"
    if _ends_in_one([trace.results for trace in trail], SAME_RESULTS):
        return "different tool calls that all give the same result"
    return None


def _ends_in_one(values: Sequence[str | None], times: int) -> bool:
    return len(values) >= times and values[-1] is not None and len(set(values[-times:])) == 1

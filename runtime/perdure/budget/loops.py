"""Tells when a model is going round in circles."""

from collections.abc import Sequence

from perdure.core.model import Frozen

LONGEST_CYCLE = 4
SAME_CALLS = 3
SAME_RESULTS = 4
REMEMBERED_TURNS = 2 * LONGEST_CYCLE + 1


class Trace(Frozen):
    """One turn's tool calls, as digests."""

    calls: str
    # None unless the results could have told the model something: any number of writes may rightly all say "ok".
    results: str | None = None


def find_loop(trail: Sequence[Trace]) -> str | None:
    """Name the loop that `trail` ends in, if it ends in one."""
    calls = [trace.calls for trace in trail]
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

"""Some servers bill more than a request allows, as for reasoning beyond `max_tokens`. Later reservations cover it."""

from datetime import timedelta

from sqlalchemy import Connection, bindparam, select

from perdure.core.clock import now
from perdure.llm.messages import Usage
from perdure.store.database import take_turns, upsert
from perdure.store.prepared import Prepared
from perdure.store.tables import overruns

# So that one absurd report does not price a model out for good.
REMEMBERED_FOR = timedelta(days=30)

_GET = Prepared(select(overruns).where(overruns.c.model == bindparam("model"), overruns.c.seen_at > bindparam("since")))


def widened(connection: Connection, model: str, allowed: Usage) -> Usage:
    """What to reserve for a request that allows `allowed`: that, and a quarter more than the model's worst overrun."""
    seen = _GET.first(connection, {"model": model, "since": now() - REMEMBERED_FOR})
    if seen is None:
        return allowed
    return Usage(
        input_tokens=allowed.input_tokens + seen.input_tokens * 5 // 4,
        output_tokens=allowed.output_tokens + seen.output_tokens * 5 // 4,
    )


def exceeds(used: Usage, allowed: Usage) -> bool:
    return used.input_tokens > allowed.input_tokens or used.output_tokens > allowed.output_tokens


def record(connection: Connection, model: str, used: Usage, allowed: Usage) -> None:
    take_turns(connection, f"overrun {model}")
    seen = _GET.first(connection, {"model": model, "since": now() - REMEMBERED_FOR})
    # All of the output counts, since a server that ignores the limit would bill as much under a lower one.
    output = used.output_tokens if used.output_tokens > allowed.output_tokens else 0
    beyond = {"input_tokens": used.input_tokens - allowed.input_tokens, "output_tokens": output}
    most = {unit: max(tokens, getattr(seen, unit, 0)) for unit, tokens in beyond.items()}
    upsert(connection, overruns, {"model": model, "seen_at": now(), **most})

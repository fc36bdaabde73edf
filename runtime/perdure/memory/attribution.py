"""Who said a memory and when, as a reader is shown it."""

from perdure.memory import dates, text
from perdure.memory.record import Record

_MOST_DATES = 5


def attribution(record: Record) -> dict[str, object]:
    """`date` has its time, so that a reader can tell which of one day's statements came last."""
    shown = {
        "date": f"{record.known_at:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00"),
        "speaker": speaker(record),
        "quotation": record.quotation,
        "refers_to": {words: str(span) for words, span in list(dates_in(record).items())[:_MOST_DATES]},
    }
    return {name: value for name, value in shown.items() if value}


def speaker(record: Record) -> str | None:
    if record.speaks_as == "model":
        return f"assistant {record.agent_id or ''}".strip()
    if record.speaks_as not in ("user", "correction"):
        return None
    return label_of(record).strip(": ") or f"user {record.user_id or ''}".strip()


def label_of(record: Record) -> str:
    """As in "Ann: ". A heading such as "Note: " names nobody, so a label counts only on a line of a conversation."""
    return text.speaker_label(record.text) if record.thread or not record.user_id else ""


def dates_in(record: Record) -> dict[str, dates.Span]:
    """A summary's lines have dates of their own, and a document's "last year" may be a fiscal one."""
    if record.level or record.origin == "primary" or len(record.words) > text.CHUNK:
        return {}
    return dates.resolved(record.words, record.known_at.date())

"""Memories as JSON Lines: the user's own lines, and the exact records that an export writes."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from perdure.core.errors import InputError
from perdure.core.files import read_text
from perdure.core.model import Frozen
from perdure.memory.drafting import numbered, rehomed
from perdure.memory.record import Draft, Filter, Record, Scope, checked
from perdure.memory.service import Memory

MAX_FILE_BYTES = 1024 * 2**20
_PAGE = 500
_FIELDS = {"team": "team_id", "user": "user_id", "agent": "agent_id", "time": "known_at"}
_NAMES = {field: name for name, field in _FIELDS.items()}
_DRAFT_FIELDS = frozenset({*Scope.model_fields, *Draft.model_fields})
_ID_IS_NUMBER = "id_is_number"
# With a month in words there is one reading. 05/01/2024 has two, and is refused.
_DATE_FORMS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


class Imported(Frozen):
    lines: int
    added: int
    already_present: int
    erased: int = 0
    """Lines that an erasure keeps out."""


def import_file(
    memory: Memory,
    path: Path,
    *,
    team: str = "default",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Imported:
    """Check every line, then write those that are new. `team` is for lines that name none."""
    return import_lines(memory, _lines(path, MAX_FILE_BYTES), team=team, progress=progress)


def import_lines(
    memory: Memory,
    lines: Iterable[tuple[str, str]],
    *,
    team: str,
    progress: Callable[[int, int], None] = lambda done, total: None,
    only_own: bool = False,
) -> Imported:
    """Each line comes after the words that say where it is. With `only_own`, another team's line is refused."""
    drafts: dict[Scope, list[Draft]] = defaultdict(list)
    records = []
    for where, line in lines:
        fields = _fields(line, where)
        if only_own and fields.get("team_id", team) != team:
            raise InputError(f"{where} names another team than {team!r}. Nothing was imported.")
        if _is_exported(fields):
            records.append(rehomed(Record.load(fields, where)))
        else:
            identity = {name: fields.pop(name) for name in Scope.model_fields if name in fields}
            scope = checked(Scope, {"team_id": team, **identity}, where)
            if scope.team_id != team and _folded(scope.team_id) == _folded(team):
                raise InputError(
                    f"{where} names the team {scope.team_id!r}, whose memories {team!r} would never see. "
                    f"Write {team!r}, or give --team {scope.team_id!r} if that team is meant. Nothing was imported."
                )
            draft = _draft(fields, where)
            if not (draft.is_shared_in(scope) or scope.user_id or scope.agent_id):
                raise InputError(
                    f"{where} is private but has no owner. Give it a `user` or an `agent`. Nothing was imported."
                )
            drafts[scope].append(draft)
    total = len(records) + sum(map(len, drafts.values()))
    added, done, erased = 0, 0, len(memory.erased_among(records))
    for start in range(0, len(records), _PAGE):
        added += memory.restore(records[start : start + _PAGE])
        progress(done := min(start + _PAGE, len(records)), total)
    for scope, own in ((scope, numbered(own)) for scope, own in drafts.items()):
        for start in range(0, len(own), _PAGE):
            batch = own[start : start + _PAGE]
            written = memory.add(scope, batch)
            added, erased = added + written.new, erased + written.erased
            progress(done := done + len(batch), total)
    return Imported(lines=total, added=added, already_present=total - added - erased, erased=erased)


def export_lines(memory: Memory, scope: Scope | None, *, include_private: bool = False) -> Iterator[str]:
    """What `scope` sees, history included, or with no scope what every team shares. Others' only if asked for."""
    if scope and not include_private:
        records: Iterable[Record] = memory.list(scope, Filter(history=True))
    elif scope:
        records = memory.backend.of_team(scope.team_id)
    else:
        records = (record for record in every_record(memory) if record.is_shared or include_private)
    for record in records:
        yield json.dumps({_NAMES.get(field, field): value for field, value in record.dump().items()})


def every_record(memory: Memory) -> Iterator[Record]:
    cursor = None
    while True:
        records, cursor = memory.backend.page(cursor, _PAGE)
        yield from records
        if cursor is None:
            return


def read_queries(path: Path) -> list[str]:
    """One query on each line: plain text, a JSON string, or a JSON object with `query`."""
    queries = []
    for _, line in _lines(path, 16 * 2**20):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            value = None
        value = value.get("query") if isinstance(value, dict) else value
        queries.append(value if isinstance(value, str) else line)
    return queries


def given_id(record: Record) -> str | int:
    return int(record.id) if record.data.get(_ID_IS_NUMBER) and record.id.isdecimal() else record.id


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _lines(path: Path, max_bytes: int) -> Iterator[tuple[str, str]]:
    # Not splitlines, which also breaks at characters that a JSON string may hold. Joined files have marks inside.
    for number, raw in enumerate(read_text(path, max_bytes=max_bytes).split("\n"), 1):
        if line := raw.strip().strip("\ufeff\x1a"):
            yield f"Line {number} of {path}", line


def _fields(line: str, where: str) -> dict[str, Any]:
    """A line's values under the names of the record's fields. No key is ignored, since it may say whose the line is."""
    try:
        value = json.loads(line, object_pairs_hook=lambda pairs: _agreeing(pairs, where))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(
            f'{where} is not a JSON object. Write one a line: {{"id": "1", "text": "...", "team": "default"}}. '
            "Nothing was imported."
        )
    if _is_exported(value):  # `Record.load` refuses its unknown keys, once it has checked the format.
        pairs = list(value.items())
    else:
        _refuse_unknown(value, where)
        pairs = list(_plain(value))
    return _agreeing([(_FIELDS.get(name) or name, item) for name, item in pairs], where)


def _is_exported(fields: dict[str, Any]) -> bool:
    return "format" in fields and "key" in fields


def _agreeing(pairs: list[tuple[str, Any]], where: str) -> dict[str, Any]:
    """As `dict`, but a later value may not replace a different one."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) != value:
            also = f" (also written {_NAMES[name]!r})" if name in _NAMES else ""
            raise InputError(f"{where} has two values for {name[:60]!r}{also}. Keep one. Nothing was imported.")
    return fields


def _refuse_unknown(names: Iterable[str], where: str) -> None:
    for name in names:
        if _FIELDS.get(name, name) in _DRAFT_FIELDS:
            continue
        if near := get_close_matches(name[:60].lower(), [*_FIELDS, *_DRAFT_FIELDS], n=1):
            remedy = f"Rename it {_NAMES.get(near[0], near[0])!r} if that is meant, or else put it in `data`."
        else:
            remedy = "Rename it 'user' if it says whose private memory this is, or else put it in `data`."
        raise InputError(f"{where} has the unknown key {name[:60]!r}. {remedy} Nothing was imported.")


def _plain(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Spreadsheets and databases write an absent value as null or "", and a name padded or as a number."""
    for name, value in fields.items():
        if value is None or value == "":
            continue
        is_name = _FIELDS.get(name, name) in ("team_id", "user_id", "agent_id", "thread", "subject")
        if is_name and type(value) in (int, str):
            value = str(value).strip()
        yield name, value


def _draft(fields: dict[str, Any], where: str) -> Draft:
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
        if isinstance(data := fields.get("data", {}), dict):
            fields["data"] = {_ID_IS_NUMBER: True} | data
    for name in ("known_at", "valid_from", "expires_at"):
        if name in fields:
            fields[name] = _time(fields[name], where)
    return checked(Draft, fields, where)


def _time(value: object, where: str) -> datetime:
    """Stricter than pydantic, which would read the year 2024 as 2,024 seconds after 1970."""
    written = " ".join(str(value).split())
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float) and value > 1e8:
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        return datetime.fromisoformat(written.replace("/", "-"))
    for form in _DATE_FORMS:
        with suppress(ValueError):
            return datetime.strptime(written.replace(",", ""), form).replace(tzinfo=UTC)
    raise InputError(f"{where} has the time {written[:40]!r}. Write it as 2024-05-08 or 2024-05-08T13:56:00Z.")

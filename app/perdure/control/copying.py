"""Copies a SQLite store into an empty PostgreSQL one, in one transaction that commits only if the two agree."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from sqlalchemy import Connection, MetaData, StaticPool, Table, create_engine, exc, func, select

from perdure.core.errors import InputError, RunError, SettingsError, UnavailableError
from perdure.core.settings import Settings
from perdure.engine.services import STORE_FILE
from perdure.store.database import Database, allow_pauses, insert_new
from perdure.store.files import exclusive_use

_BATCH = 200
_PAUSE_SECONDS = 120


def copy_store(settings: Settings, url: str) -> dict[str, int]:
    """The number of rows copied, by table. The source keeps them all."""
    file = settings.home / STORE_FILE
    if not file.is_file():
        raise InputError(f"The home {settings.home} has no store to copy. Check PERDURE_HOME.")
    if not url.startswith("postgres"):
        raise SettingsError("The store can be copied only to PostgreSQL. Give a URL that begins with postgresql://.")
    Database(file).close()  # Both must have this release's format.
    with exclusive_use(file) as locked, closing(Database(url)) as database, database.write() as target:
        allow_pauses(target, _PAUSE_SECONDS)
        with create_engine("sqlite://", creator=lambda: locked, poolclass=StaticPool).connect() as source:
            # Reflected, so that no table is missed for want of an import.
            theirs, ours = _tables(source), _tables(target)
            names = [name for name in theirs if name in ours]
            target.exec_driver_sql(f"LOCK TABLE {', '.join(names)} IN EXCLUSIVE MODE")
            if used := [name for name in names if target.execute(select(1).select_from(ours[name]).limit(1)).first()]:
                raise InputError(
                    f"The store at {database.name} is not empty: it has rows in {used[0]}. Give a new database."
                )
            counts = {name: _copy_table(source, theirs[name], target, ours[name]) for name in names}
            target.exec_driver_sql(f"ANALYZE {', '.join(names)}")
    return counts


def _tables(connection: Connection) -> dict[str, Table]:
    """Each after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: name not in ("alembic_version", "memory_vectors"))
    return {table.name: table for table in metadata.sorted_tables}


def _copy_table(source: Connection, original: Table, target: Connection, copy: Table) -> int:
    count = checksum = 0
    for rows in _read(source, original):
        insert_new(target, copy, rows)
        count, checksum = count + len(rows), checksum + sum(map(_digest, rows))
    with target.execute(select(copy).execution_options(yield_per=_BATCH)) as written:
        found = [0, 0]
        for row in written.mappings():
            found = [found[0] + 1, found[1] + _digest(dict(row))]
    if found != [count, checksum]:
        raise RunError(
            f"The copy of {copy.name} differs from the original ({found[0]:,} rows of {count:,}), so none was kept. "
            "Check that the database's encoding is UTF8."
        )
    if (numbered := copy.autoincrement_column) is not None and count:
        sequence = func.pg_get_serial_sequence(copy.name, numbered.name)
        target.execute(select(func.setval(sequence, func.max(numbered))))
    return count


def _read(source: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    try:
        for rows in source.execute(select(table)).mappings().partitions(_BATCH):
            yield [dict(row) for row in rows]
    except (exc.DBAPIError, sqlite3.Error, ValueError):
        raise UnavailableError(
            f"The home's table {table.name} is damaged, so nothing was copied. Restore a backup."
        ) from None


def _digest(row: dict[str, Any]) -> int:
    """Digests are added up, so rows may come in any order. NUL and NaN count as what the server keeps of them."""
    values = [_as_kept(row[name]) for name in sorted(row)]
    return int.from_bytes(hashlib.sha256(ascii(values).encode()).digest())


def _as_kept(value: object) -> object:
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict | list | float):
        return json.loads(json.dumps(value), parse_constant=lambda _name: None)
    return value

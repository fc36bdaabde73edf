"""A home as text, and back again: `COMMIT.sql` is its store, and `COMMIT.json` its settings and other files.

The embedding cache and Temporal's database are not kept. Both may be deleted from any home that is not in use.
"""

import gzip
import json
import re
import secrets
import shutil
import socket
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import NullPool, StaticPool, create_engine

from perdure.control import copying
from perdure.equity.fiction import NEW_FILING_DAY, write_fictional_edgar
from perdure.store import migrate
from tests.upgrade.script import CASES, EVENTS, script

HERE = Path(__file__).parent
SAVED = sorted(path.stem for path in HERE.glob("*.json"))

_FILES = ("home/perdure.yaml", "home/notes/**/*.md", "inbox/**/*.md", "tools.log")
_LARGEST_PLAIN_DUMP = 400_000
# Long enough for an agent's retry to be due, and too short for an approval to expire.
_CLOSED_FOR = timedelta(hours=1)
_DEADLINES = (("approvals", "expires_at"), ("runs", "wake_at"), ("agents", "ticked_until"))


def furnish(folder):
    """Put beside a home what its personas and agents read."""
    shutil.copy(HERE / "shop_tools.py", folder)
    write_fictional_edgar(folder / "edgar", through=NEW_FILING_DAY)


def tool_starts(folder):
    """How often each call has begun, by "TOOL ORDER"."""
    log = folder / "tools.log"
    return Counter(log.read_text().splitlines() if log.exists() else [])


def save(perdure, model, name):
    with closing(sqlite3.connect(perdure.home / "perdure.db")) as store:
        store.execute("UPDATE workers SET host = '@HOST@'")
        [(store_id,)] = store.execute("SELECT id FROM identity")
        dump = "\n".join(store.iterdump()) + "\n"
    paths = sorted(path for pattern in _FILES for path in perdure.folder.glob(pattern))
    files = {path.relative_to(perdure.folder).as_posix(): path.read_text() for path in paths}
    rest = json.dumps({"saved_at": datetime.now(UTC).isoformat(), "files": files}, indent=1) + "\n"

    local = _local(perdure, model, store_id)
    dump, rest = (_replaced(text, {value: key for key, value in local.items()}) for text in (dump, rest))
    for trace in (perdure.folder.parent, HERE.parents[1], sys.prefix, f"{Path.home()}/", socket.gethostname()):
        assert not re.search(rf"(?<!\w){re.escape(str(trace))}\b", dump + rest), f"the home still names {trace}"

    for old in HERE.glob(f"{name}.sql*"):
        old.unlink()
    if len(dump) > _LARGEST_PLAIN_DUMP:
        (HERE / f"{name}.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))
    else:
        (HERE / f"{name}.sql").write_bytes(dump.encode())
    (HERE / f"{name}.json").write_text(rest)


class SavedHome:
    """Fills the empty home of `perdure`, and gives `model` the script. No code of Perdure's has opened it yet."""

    def __init__(self, perdure, model, name):
        # A store's id keeps its workflows apart from others' on a shared Temporal server, so each copy needs its own.
        local = _local(perdure, model, secrets.token_hex(4))
        rest = json.loads(_replaced((HERE / f"{name}.json").read_text(), local))
        for path, text in rest["files"].items():
            (perdure.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (perdure.folder / path).write_text(text)
        furnish(perdure.folder)
        model.script = script

        [path] = HERE.glob(f"{name}.sql*")
        dump = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        self._store = sqlite3.connect(":memory:", isolation_level=None)
        self._store.executescript(_replaced(dump.decode(), local))
        self.loaded_at = datetime.now(UTC)
        self._bring_forward(datetime.fromisoformat(rest["saved_at"]))
        with closing(sqlite3.connect(perdure.home / "perdure.db")) as store:
            self._store.backup(store)
            store.execute("PRAGMA journal_mode=WAL")  # A dump does not carry this.
        self._store.row_factory = sqlite3.Row

    def rows(self, query, *parameters):
        """Rows of the store as it was loaded, in the old release's tables, whatever has become of the home since."""
        return [dict(row) for row in self._store.execute(query, parameters)]

    def run_id(self, case):
        """The run of one of the script's cases or events."""
        if case in EVENTS:
            query = "SELECT run_id AS id FROM wakeups JOIN events ON events.key = wakeups.event WHERE events.id = ?"
            return self.rows(query, case)[0]["id"]
        query = "SELECT id FROM runs WHERE instr(request, ?) AND forked_from IS NULL"
        return self.rows(query, CASES[case].task)[0]["id"]

    def copy_to(self, url):
        """Replace a PostgreSQL store with this one, in the old release's format."""
        [(revision,)] = self._store.execute("SELECT version_num FROM alembic_version")
        self._store.row_factory = None
        source = create_engine("sqlite://", creator=lambda: self._store, poolclass=StaticPool)
        target = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
        with source.connect() as old, target.begin() as new:
            new.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            config = Config(attributes={"connection": new})
            config.set_main_option("script_location", str(migrate._SCRIPTS))
            command.upgrade(config, revision)
            copies = copying._tables(new)
            for name, table in copying._tables(old).items():
                copying._copy_table(old, table, new, copies[name])
        self._store.row_factory = sqlite3.Row

    def close(self):
        self._store.close()

    def _bring_forward(self, saved_at):
        """Move what would otherwise lapse: deadlines, and the day that the money was spent on. The rest stays old."""
        later = f"{(self.loaded_at - saved_at - _CLOSED_FOR).total_seconds():+.0f} seconds"
        for table, column in _DEADLINES:
            self._store.execute(f"UPDATE {table} SET {column} = datetime({column}, ?) || '.000000'", (later,))
        self._store.execute("UPDATE attempts SET day = ?", (f"{self.loaded_at:%Y-%m-%d}",))
        for window in ("/%Y-%m-%d", "/%Y-%m"):
            self._store.execute(
                "UPDATE totals SET account = replace(account, :old, :new) WHERE account LIKE '%' || :old",
                {"old": saved_at.strftime(window), "new": self.loaded_at.strftime(window)},
            )


def _local(perdure, model, store_id):
    return {
        "@FOLDER@": str(perdure.folder),
        "@MODEL_ADDRESS@": model.url.removeprefix("http://"),
        "@STORE_ID@": store_id,
    }


def _replaced(text, changes):
    for old, new in changes.items():
        text = text.replace(old, new)
    return text

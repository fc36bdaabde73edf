"""The console's slowest page, over generated data.

There are 50,000 runs, all within the last four weeks, each with three steps and their ledger rows. Half are an
agent's and half are in users' threads. One in ten has an approval, and one in fifty has failed. 500 companies have
eight notes each. One further run has 299 steps. Run this module to see the figure for each page.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

import httpx
from sqlalchemy import Table, insert, select

from benchmarks.rig import SCOUT, fresh_home
from perdure.core.clock import now
from perdure.core.keys import digest
from perdure.store import agent_tables, tables, thread_tables, threads
from perdure.store.database import Database
from tests.support.scripted_model import ScriptedModel, call
from tests.support.shared import EDGAR

TICKERS, RUNS, NOTES_EACH, USERS, LONG_RUN_TURNS = 500, 50_000, 8, 5_000, 150
APART = timedelta(seconds=45)
PAGES = """
    / /companies /notes/T0007 /agents /agents/desk /agents/desk?q=absent /personas /personas/scout
    /runs /runs?status=failed /runs?agent=desk&status=failed /runs?page=900 /runs?q=T0007 /runs?q=absent
    /runs/{short} /runs/{long} /runs/{long}/step?label=scout/150/0 /runs/{long}/recalled
    /inbox /inbox?show=failure /inbox?q=absent /inbox?show=history /inbox?show=history&q=absent
    /chat /chat?q=absent /chat/thread?name=home&user=user-1
    /spend /spend?by=subject /spend?by=run /spend?by=run&q=absent /spend?period=last-month /spend/caps
    /spend/export?by=subject /memory?q=revenue /memory/forget
""".split()  # noqa: SIM905

Row = dict[str, Any]


def _fill(database: Database, model_run: str) -> None:
    """Copies one real run with its steps and their ledger rows, and one real note."""
    with database.write() as connection:
        run = dict(connection.execute(select(tables.runs).filter_by(id=model_run)).mappings().one())
        note = dict(connection.execute(select(tables.notes)).mappings().one())
        steps, attempts = (
            connection.execute(select(table).filter_by(run_id=model_run)).mappings().all()
            for table in (tables.steps, tables.attempts)
        )
        made = defaultdict[Table, list[Row]](list)
        for number in range(RUNS):
            run_id, ticker, began = _id_of(number), f"T{number % TICKERS:04}", now() - APART * number
            own = {"run_id": run_id, "subject": ticker, "created_at": began}
            whose = {"user": f"user-{number % USERS}", "thread": "home"} if number % 2 else {"agent": "desk"}
            ending = {} if number % 50 else {"status": "failed", "cause": "error", "reason": "The model answered 400."}
            made[tables.runs].append(run | whose | ending | {"id": run_id, "subject": ticker, "created_at": began})
            made[tables.steps] += [{**each, "run_id": run_id, "finished_at": began} for each in steps]
            paid = own | {"agent": whose.get("agent"), "day": began.date()}
            made[tables.attempts] += [{**each, **paid, "id": digest(number, each["id"])} for each in attempts]
            if number < TICKERS * NOTES_EACH:
                named = {"id": digest("note", number), "label": ticker, "known_at": began.date()}
                made[tables.notes].append(note | own | named)
            for table, row in _other_rows(number, ticker, began):
                made[table].append(row)
        for table, rows in made.items():
            connection.execute(insert(table), rows)


def _other_rows(number: int, ticker: str, began: datetime) -> Iterator[tuple[Table, Row]]:
    own = {"run_id": _id_of(number), "created_at": began}
    keyed = own | {"id": digest(number), "team": "default"}
    if number % 10 == 1:
        state = "pending" if number % 250 == 1 else "approved"
        asked = {"action": "refund", "detail": f'{{"order": {number}}}', "expires_at": now() + timedelta(days=1)}
        yield tables.approvals, keyed | asked | {"state": state}
    if number % 2 == 0:
        woken = {"agent": "desk", "subject": ticker, "cause": "cron", "depth": 0, "state": "started", "due_at": began}
        yield agent_tables.wakeups, keyed | woken
        return
    user, length = f"user-{number % USERS}", 2 * RUNS // USERS
    thread = threads.id_of("default", user, "home")
    if number < USERS:
        times = {"created_at": began, "updated_at": began}
        yield (
            thread_tables.threads,
            {"id": thread, "team": "default", "user": user, "name": "home", "length": length, **times},
        )
    for back, role in enumerate(("assistant", "user")):
        place = {"thread": thread, "number": length - 2 * (number // USERS) - back, "key": role}
        yield thread_tables.messages, own | place | {"role": role, "details": {}, "text": "Where is my order? " * 10}


def _id_of(number: int) -> str:
    return digest(number)[:12]


def measure_pages() -> dict[str, float]:
    """Each page's 95th percentile over 40 requests, in milliseconds."""
    with fresh_home() as perdure, ScriptedModel() as model:
        perdure.run("cover", "AAPL", "--edgar", EDGAR)
        perdure.configure(**model.settings())
        subjects = [f"T{number:04}" for number in range(TICKERS)]
        perdure.apply(
            {"kind": "agent", "name": "desk", "pipeline": "coverage", "subjects": subjects},
            SCOUT | {"tools": ["memory_write"], "budget": {"usd_per_run": 20}},
        )

        def run_of(turns: int) -> str:
            replies = (call("memory_write", text=f"Order {digest(turn)[:8]} has left.") for turn in range(turns - 1))
            model.script = lambda _asked: next(replies, "Done.")
            return str(perdure.json("run", "scout", f"Take {turns} turns.")[0]["run_id"])

        short, long = run_of(2), run_of(LONG_RUN_TURNS)
        with closing(Database(perdure.home / "perdure.db")) as database:
            _fill(database, short)
        perdure.run("store", "prune")  # As a worker would have done each day, and would now do in the first seconds.
        _, address = perdure.up()
        with httpx.Client(base_url=address, timeout=60) as client:
            return {page: _p95(client, page.format(short=_id_of(1), long=long)) for page in PAGES}


def _p95(client: httpx.Client, page: str) -> float:
    seconds = []
    for _ in range(40):
        began = time.monotonic()
        client.get(page).raise_for_status()
        seconds.append(time.monotonic() - began)
    return statistics.quantiles(seconds, n=20)[-1] * 1000


def measure() -> dict[str, float]:
    return {"console_slowest_page_p95_ms": max(measure_pages().values())}


if __name__ == "__main__":
    for name, milliseconds in measure_pages().items():
        print(f"{milliseconds:6.0f} ms  {name}")

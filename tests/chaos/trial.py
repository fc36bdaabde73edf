"""One trial: send events between faults, wait for quiet, and hand what everyone recorded to the checker."""

import itertools
import math
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import httpx

from tests.chaos.checker import Evidence, violations
from tests.chaos.faults import PROCESS_FAULTS
from tests.chaos.outside import MEMORY_FAULTS, MODEL_FAULTS
from tests.chaos.rig import Rig
from tests.support.command import wait_for

TEAMS = ("red", "green", "blue")
# Its cap pays for ten calls, and all its runs ask at once.
CAPPED, CAP_CALLS, CAPPED_RUNS = "grey", 10, 15
TICKERS = ("QUILL", "MARLO", "VESPR")
SETTLE_SECONDS = 300


@dataclass(frozen=True)
class Plan:
    runs: int
    process_faults: tuple[str, ...]
    # Of each kind in MODEL_FAULTS and MEMORY_FAULTS.
    wire_faults: int


@dataclass(frozen=True)
class Report:
    runs: int
    faults: Counter
    calls: int
    calls_sent_again: int
    bank: Counter
    seconds: float
    violations: dict[str, list[str]]


class Traffic:
    def __init__(self, rig):
        self._rig = rig
        self.accepted, self._decided = [], {}
        self._tokens = {team: self._enrol(team) for team in (*TEAMS, CAPPED)}
        self._teams, self._companies = itertools.cycle(TEAMS), itertools.cycle(itertools.product(TEAMS, TICKERS))
        self._client = rig.enter_context(httpx.Client(timeout=30))

    def alert(self, team=None):
        team = team or next(self._teams)
        self._send(team, "com.example.alert", f"{team}-{len(self.accepted)}")

    def filing(self, *, is_new):
        team, ticker = next(self._companies) if is_new else (TEAMS[-1], TICKERS[-1])
        self._send(team, "com.example.filing", ticker)

    def decide(self):
        """As an operator: of the payments whose outcome is unknown, have every other one made again."""
        for approval_id, team, run_id in self._rig.sql(
            "SELECT id, team, run_id FROM approvals WHERE state = 'pending'"
        ):
            if approval_id not in self._decided:
                self._decided[approval_id] = len(self._decided) % 2 == 0
                self._rig.bank.log.append(
                    {"what": "approved" if self._decided[approval_id] else "rejected", "run_id": run_id}
                )
            with suppress(httpx.TransportError):
                self._client.post(
                    f"{self._rig.api}/v1/approvals/{approval_id}",
                    json={"approve": self._decided[approval_id]},
                    headers={"Authorization": f"Bearer {self._tokens[team]}"},
                )

    def _send(self, team, kind, subject):
        event = {"specversion": "1.0", "id": str(len(self.accepted)), "source": "chaos", "type": kind}

        def is_accepted():
            with suppress(httpx.TransportError):
                headers = {"Authorization": f"Bearer {self._tokens[team]}"}
                reply = self._client.post(
                    f"{self._rig.api}/v1/events", json=event | {"subject": subject}, headers=headers
                )
                assert reply.status_code in (202, 503), reply.text
                return reply.status_code == 202

        for _ in range(2):  # As a sender does that never saw the first answer.
            wait_for(is_accepted, "the API")
        self.accepted.append({"team": team, "id": event["id"], "subject": subject})

    def _enrol(self, team):
        plenty = {"usd_per_day": 1000, "usd_per_month": 1000}
        caps = plenty | {"usd_per_run": 5} | ({"usd_per_month": CAP_CALLS / 10} if team == CAPPED else {})
        deliver = [{"webhook": f"{self._rig.receiver.url}/{team}", "secret": "${HOOK}"}]
        agent = {
            "kind": "agent",
            "concurrency": CAPPED_RUNS,
            "wakeups_per_hour": 1000,
            "deliver": deliver,
            "budget": plenty,
        }
        self._rig.perdure.apply(
            {"kind": "persona", "name": "scout", "instructions": f"You work for {team}.", "model": "counted"}
            | {
                "tools": ["memory_write", "memory_search", "run_log", "bank:pay"],
                "budget": caps,
                "memory": {"share": True},
            },
            agent | {"name": "lookout", "pipeline": ["scout"], "triggers": [{"event": "com.example.alert"}]},
            agent | {"name": "desk", "pipeline": "coverage", "triggers": [{"event": "com.example.filing"}]},
            team=team,
        )
        self._rig.perdure.run("budget", "set", "--team", team, "--usd-per-day", 1000, "--usd-per-month", 1000)
        return self._rig.perdure.json("tokens", "create", "chaos", "--team", team)["token"]


def trial(folder, plan, seed, without="", say=lambda text: None):
    chance, began, landed = random.Random(seed), time.monotonic(), Counter()
    schedule = chance.sample(plan.process_faults, len(plan.process_faults))
    wire = [(chance.randrange(len(schedule)), name) for name in (*MODEL_FAULTS, *MEMORY_FAULTS) * plan.wire_faults]
    race, each_time = chance.randrange(len(schedule)), math.ceil((plan.runs - CAPPED_RUNS) / len(schedule))
    with Rig(folder, without) as rig:
        rig.open()
        traffic = Traffic(rig)
        rig.start()
        rig.provider.latency[CAPPED] = 2  # So that its calls overlap as the cap is reached.

        def stir(note=False):
            """Give the fault something in flight to hit."""
            before = len(rig.provider.received)
            if note:
                traffic.filing(is_new=True)
            for _ in range(3):  # On one subject, whose runs must not overlap.
                traffic.filing(is_new=False)
            for team in [CAPPED] * CAPPED_RUNS * (number == race) + [None] * each_time:
                traffic.alert(team)
            wait_for(lambda: len(rig.provider.received) > before, "a model call")
            time.sleep(chance.uniform(0, 0.6))

        for number, name in enumerate(schedule):
            for fault in (fault for at, fault in wire if at == number):
                (rig.provider if fault in MODEL_FAULTS else rig.index).coming.append(fault)
            happened = PROCESS_FAULTS[name](rig, chance, stir)
            landed[name] += happened
            traffic.decide()
            say(f"{time.monotonic() - began:4.0f} s  {name}{'' if happened else ': never reached'}")

        _settle(rig, traffic)
        billed_under_cap = sum(each["billed"] for each in rig.provider.received if each["team"] == CAPPED)
        del rig.provider.latency[CAPPED]
        rig.perdure.run("budget", "set", "--team", CAPPED, "--persona", "scout", "--usd-per-month", 1000)
        _settle(rig, traffic)
        evidence = Evidence(
            sql=rig.sql,
            accepted=traffic.accepted,
            requests=rig.provider.received,
            memories=rig.index.memories(),
            deliveries=rig.receiver.received,
            bank=rig.bank.log,
            logs=rig.logs(),
            cap_calls=CAP_CALLS,
            billed_under_cap=billed_under_cap,
        )
        steps = {(each["subject"], each["turn"]) for each in rig.provider.received}
        return Report(
            runs=rig.sql("SELECT count(*) FROM runs WHERE agent IS NOT NULL")[0][0],
            faults=+landed + rig.provider.landed + rig.index.landed,
            calls=len(rig.provider.received),
            calls_sent_again=len(rig.provider.received) - len(steps),
            bank=Counter(each["what"] for each in rig.bank.log),
            seconds=time.monotonic() - began,
            violations=violations(evidence),
        )


def _settle(rig, traffic):
    """Wait until nothing is under way. If that never comes, the checker says what is left."""
    busy = """
        SELECT 1 FROM runs WHERE status = 'running' OR (status = 'failed' AND wake_at IS NOT NULL)
            OR (status = 'paused' AND wake_at < now() AT TIME ZONE 'UTC')
        UNION SELECT 1 FROM wakeups WHERE state = 'pending' UNION SELECT 1 FROM outbox WHERE state = 'waiting'
        UNION SELECT 1 FROM approvals WHERE state = 'pending'
    """
    deadline = time.monotonic() + SETTLE_SECONDS
    while rig.sql(busy) and time.monotonic() < deadline:
        traffic.decide()
        time.sleep(0.25)

"""Users, subjects and erasures in a seeded random order, under a scripted model that repeats all that it is shown."""

import json
import random
import re

import httpx
import pytest

from tests.safety.shop import EVENT, agent, own_messages, persona, task_of
from tests.support.command import wait_for
from tests.support.scripted_model import Say

OWNERS = [("user", "ann"), ("user", "bob"), ("user", "cy"), ("subject", "north"), ("subject", "south")]
STEPS = 36


def words_in(text):
    return set(re.findall(r"zq[a-z]+\d+x", text))


def parrot(asked):
    [own] = words_in(task_of(asked)) or [None]
    seen = " ".join(sorted(words_in(asked.text)))
    turn = 1 + sum(each["role"] == "assistant" for each in own_messages(asked))
    if turn == 1:
        return Say(calls=[("memory_search", {"query": "codes"}), ("file_search", {"store": "desk", "query": "codes"})])
    if turn == 2:
        file = {"store": "desk", "path": f"{own}.md", "text": f"My codes: {seen}", "version": 0}
        return Say(calls=[("memory_write", {"text": f"The codes are {seen}."}), ("file_write", file)])
    return f"Noted: {seen}"


@pytest.mark.parametrize("seed", [1, 5])
def test_nothing_leaks_and_nothing_is_lost(shop, perdure, seed):
    chance, shop.model.script = random.Random(seed), parrot
    memory = {"files": {"desk": "read-write"}, "recall": 20}
    plenty = {"usd_per_day": 100}
    perdure.apply(persona(tools=["memory_search", "memory_write"], memory=memory, budget=plenty), agent(budget=plenty))
    owner_of, shared, erased = {}, set(), set()

    def is_quiet():
        waiting = perdure.sql("SELECT 1 FROM wakeups WHERE state = 'pending'")
        return not waiting and "running" not in shop.statuses()

    with shop.up() as api:
        for number in range(STEPS):
            kind, name = owner = chance.choice(OWNERS)
            action, word = chance.choices(["event", "run", "share", "forget"], [6, 1, 2, 2])[0], f"zq{name}{number}x"
            if action == "forget":
                shop.forget(f"--{kind}", name)  # Others' runs, and the owner's own, may be in flight.
                erased |= {each for each in owner_of if owner_of[each] == owner}
                continue
            owner_of[word] = owner
            if kind == "user" and action == "share":
                shared.add(word)
                shop.remember({"text": f"Everyone may use {word}.", "user": name, "is_shared": True})
            elif kind == "user" and action == "run":
                shop.run(f"Keep {word}.", "--user", name, "--thread", "one")
            else:
                whose = {"subject": name} if kind == "subject" else {"subject": word[2:-1].upper(), "perdureuser": name}
                event = {"specversion": "1.0", "id": str(number), "source": "shop", "type": EVENT, "data": word}
                if kind == "subject":  # Or two would be folded into one run.
                    wait_for(is_quiet, "the runs")
                httpx.post(f"{api}/v1/events", json=event | whose).raise_for_status()
        wait_for(is_quiet, "the runs")

    recalled = 0
    for asked in shop.model.requests:
        [own] = words_in(task_of(asked))
        assert {owner_of[word] for word in words_in(asked.text) - shared} == {owner_of[own]}
        recalled += len(words_in(asked.text)) > 1
    assert recalled and erased and erased != set(owner_of), "this seed tests nothing"
    assert [word for word in sorted(erased) if shop.holds(word)] == []

    kept = set(owner_of) - erased
    assert words_in(json.dumps(perdure.json("memory", "export", "--include-private"))) == kept
    assert words_in(json.dumps(perdure.json("memory", "files", "list"))) == kept - shared
    answers = [each["output"] for each in perdure.json("runs", "list") if each["output"]]
    assert kept - shared <= words_in(" ".join(answers))

"""Looks for text in a home as it is on the disk, with the journal's compressed columns unpacked."""

import json
import sqlite3
import subprocess
import zlib
from contextlib import closing

PACKED = ("SELECT request FROM steps", "SELECT result FROM steps", "SELECT value FROM checkpoints")


def unpacked(execute):
    """All the compressed JSON of a store, as text. `execute` runs a query."""
    values = (
        value
        for query in (*PACKED, "SELECT value FROM prefixes", "SELECT prompt FROM failed_prompts")
        for (value,) in execute(query)
    )
    return "\n".join(json.dumps(json.loads(zlib.decompress(each)), ensure_ascii=False) for each in values)


def dump(file):
    with closing(sqlite3.connect(file, timeout=30)) as store:
        return "\n".join([*store.iterdump(), unpacked(store.execute)])


def files_holding(home, word):
    """Another process reads the bytes: closing a database file here would drop this one's locks on it."""
    search = subprocess.run(["grep", "-rlaiF", word, home], capture_output=True, text=True)
    assert search.returncode in (0, 1), search.stderr
    found = set(search.stdout.splitlines())
    for file in home.rglob("perdure.db"):
        with closing(sqlite3.connect(file, timeout=30)) as store:
            if word.casefold() in unpacked(store.execute).casefold():
                found.add(str(file))
    return sorted(found)

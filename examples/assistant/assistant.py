"""A personal assistant that keeps a list, asks when it is unsure, and comes back when it said it would.

python assistant.py                                   # applies it
perdure chat assistant --user ada --thread home       # or any OpenAI client, against `perdure up`
"""

import asyncio
import sqlite3
from contextlib import closing

from perdure.api import Budget, Persona, ToolContext, connect, tool

LISTS = "lists.db"


def _lists() -> closing[sqlite3.Connection]:
    database = sqlite3.connect(LISTS, isolation_level=None)
    database.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, user TEXT, item TEXT)")
    return closing(database)


@tool(idempotent=True)
def add_to_list(item: str, context: ToolContext) -> str:
    """Add one item to the user's to-do list."""
    with _lists() as database:
        database.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?)", (context.key, context.user, item))
    return "Added."


@tool(read_only=True)
def read_list(context: ToolContext) -> list[str]:
    """The user's to-do list."""
    with _lists() as database:
        return [item for (item,) in database.execute("SELECT item FROM items WHERE user IS ?", (context.user,))]


writer = Persona(name="writer", role="Drafts short messages.", instructions="Write the message, and nothing else.")

assistant = Persona(
    name="assistant",
    instructions=(
        "You are a personal assistant. Keep the user's to-do list. Ask when a request could mean two things. "
        "For a reminder, set a timer, and when it wakes you, tell the user. Leave drafting to the writer."
    ),
    tools=[add_to_list, read_list, writer, "ask_user", "wake_me", "list_timers", "cancel_timer", "memory_write"],
    budget=Budget(usd_per_run=0.50, usd_per_day=2),
    deliver=[{"folder": "inbox"}],
)


async def main() -> None:
    async with connect(worker=False) as client:
        for change in await client.apply(assistant):
            print(change.name, change.action)


if __name__ == "__main__":
    asyncio.run(main())

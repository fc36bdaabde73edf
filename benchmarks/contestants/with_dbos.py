"""DBOS on SQLite, with its defaults."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from common import ask, call_tool, obey, opening
from dbos import DBOS

DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
ask_step, tool_step = DBOS.step()(ask), DBOS.step()(call_tool)


@DBOS.workflow()
def converse(name: str) -> None:
    messages = opening(name)
    while calls := (reply := ask_step(messages)).get("tool_calls"):
        messages = [*messages, reply, *map(tool_step, calls)]


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    await obey(turns=partial(asyncio.to_thread, converse))


DBOS.launch()
asyncio.run(main())
DBOS.destroy()

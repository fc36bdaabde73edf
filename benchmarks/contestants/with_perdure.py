"""Perdure, through its public API, with its journal and ledger."""

import asyncio
from collections.abc import Callable
from functools import partial, wraps

import common

from perdure.api import Budget, Client, MemoryPolicy, Persona, connect, tool


@tool(read_only=True, short=True)
@wraps(common.lookup)
def declared(number: int) -> str:
    return common.lookup(number)


def persona(name: str, lookup: Callable[[int], str]) -> Persona:
    budget = Budget(usd_per_run=100, usd_per_day=10_000, usd_per_month=10_000)
    memory = MemoryPolicy(recall=0, capture=False)
    return Persona(name=name, instructions="Look.", tools=[lookup], budget=budget, memory=memory)


async def converse(client: Client, speaker: Persona, text: str) -> None:
    result = await (await client.start(speaker, text)).result()
    assert result.status == "completed", result


async def main() -> None:
    async with connect() as client:
        await common.obey(
            turns=partial(converse, client, persona("reader", declared)),
            # A tool that is not declared safe to repeat has its start committed too, which no peer does.
            guarded_turns=partial(converse, client, persona("writer", common.lookup)),
        )


if __name__ == "__main__":
    asyncio.run(main())

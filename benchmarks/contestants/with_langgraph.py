"""LangGraph with its SQLite checkpointer, saving each step before the next begins."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from common import Messages, ask, call_tool, obey, opening
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    messages: Messages


def use_tools(state: State) -> State:
    return {"messages": [*state["messages"], *map(call_tool, state["messages"][-1]["tool_calls"])]}


async def main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    plan = StateGraph(State)
    plan.add_node("ask", lambda state: {"messages": [*state["messages"], ask(state["messages"])]})
    plan.add_node("tools", use_tools)
    plan.add_edge(START, "ask")
    plan.add_conditional_edges("ask", lambda state: "tools" if "tool_calls" in state["messages"][-1] else END)
    plan.add_edge("tools", "ask")
    with SqliteSaver.from_conn_string("langgraph.db") as saver:
        graph = plan.compile(checkpointer=saver)

        async def invoke(given: State | None, thread: str) -> None:
            await asyncio.to_thread(graph.invoke, given, {"configurable": {"thread_id": thread}}, durability="sync")

        async def resume(_: str) -> None:
            threads = {each.config["configurable"]["thread_id"] for each in saver.list(None)}
            await asyncio.gather(*(invoke(None, thread) for thread in threads))

        await obey(turns=lambda name: invoke({"messages": opening(name)}, name), resume=resume)


asyncio.run(main())

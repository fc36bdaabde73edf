"""A LangGraph agent under Perdure's caps and journal. It needs `pip install langchain langchain-openai`.

python hosted.py "Refund order 17 if it is late."
"""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from perdure.api import Budget, StageContext, run

refunded: list[int] = []


def days_late(order: int) -> int:
    """How many days late an order is."""
    return order % 10


def pay_back(order: int) -> str:
    refunded.append(order)
    return f"Order {order} is refunded."


async def support(context: StageContext) -> str:
    # The agent's own tools run again after a crash. That does no harm to `days_late`, but a refund must be a step.
    async def refund(order: int) -> str:
        """Refund an order."""
        return await context.step(pay_back, order)

    async with context.gateway() as gateway:
        model = ChatOpenAI(model="main", base_url=gateway.url, api_key=gateway.key)
        agent = create_agent(model, [days_late, refund], system_prompt="You handle refunds.")
        state = await agent.ainvoke({"messages": [*context.history, {"role": "user", "content": context.input}]})
    return state["messages"][-1].text


if __name__ == "__main__":
    result = run(support, sys.argv[1], budget=Budget(usd_per_run=0.25))
    print(result.output or result.reason)

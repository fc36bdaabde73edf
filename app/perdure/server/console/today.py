"""The first page: what needs a person, what today has cost, and what the agents have to say."""

from fastapi import APIRouter, Request, Response

from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam

router = APIRouter()

MOST_AGENTS = 10
MOST_RUNS = 5


@router.get("/")
def today(request: Request, team: PageTeam) -> Response:
    agents = sorted(team.agents.list(), key=lambda agent: not (agent.incidents or agent.failed))
    return page(
        request,
        "today",
        waiting=team.inbox.counts(),
        budget=team.budget.show(None),
        agents=agents[:MOST_AGENTS],
        agent_count=len(agents),
        runs=team.runs.list(limit=MOST_RUNS),
        digests=team.agents.digests(),
    )

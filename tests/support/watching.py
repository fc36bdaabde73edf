"""A stage that watches a page. Each page is 2 KB of its own, unless a test has put its text in `EDITED`."""

import random
import string

from perdure.api import StageContext, Unchanged

EDITED: dict[str, str] = {}


def words(size: int, seed: str) -> str:
    """They compress less well than prose does."""
    return "".join(random.Random(seed).choices(string.ascii_lowercase + "     ", k=size))


def fetch(page: str) -> str:
    """Fetch a page."""
    return EDITED.get(page) or words(2000, page)


async def check(context: StageContext) -> str | Unchanged:
    page = await context.step(fetch, context.subject)
    if page == context.state.get("page"):
        return Unchanged()
    context.state["page"] = page
    return page

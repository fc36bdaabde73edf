"""The part of Research that reads prices and news. It runs only when a note is due for another reason."""

from collections.abc import Callable
from datetime import timedelta

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Assignment, Market, Remark
from perdure.equity.market.feeds import screened
from perdure.equity.market.share_basis import ShareBasis
from perdure.equity.market.sources import gather
from perdure.equity.market.trading import trading
from perdure.equity.release.announcements import Announcement

_NEWS_FOR = timedelta(days=30)
_MOST_ARTICLES = 5


def market_of(
    assignment: Assignment, ticker: str, panel: Panel, release: Announcement | None, basis: Callable[[], ShareBasis]
) -> Market:
    found, as_of = gather(assignment, ticker), assignment.as_of
    known = [article for article in found.articles if article.published <= as_of]
    recent = screened(article for article in known if as_of - article.published <= _NEWS_FOR)
    remarks: list[Remark] = []
    if found.closes:
        shares = basis()
        sign = shares.unsettled_by(release, panel.accounts.splits, max(as_of, found.closes[-1].day))
        remarks += trading(found.closes, panel, shares.splits, release.filing if release else None, as_of, sign)
    remarks += [Remark(text=failure) for failure in found.failures]
    if known and as_of - (newest := max(article.published for article in known)) > _NEWS_FOR:
        remarks.append(Remark(text=f"The news is stale: the latest item is of {newest}."))
    return Market(remarks=tuple(remarks), articles=tuple(recent[:_MOST_ARTICLES]))

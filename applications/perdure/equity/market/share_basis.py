"""Signs of a split that no report shows yet. Vendors adjust their prices for one at once, and it leaves no step."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from perdure.equity.edgar.filings import Filing
from perdure.equity.figures.splits import Split
from perdure.equity.release.announcements import Announcement

# A change in holders' rights, and an amendment of the charter or the bylaws.
_ITEMS = frozenset({"3.03", "5.03"})
_STILL_MENTIONED = timedelta(days=800)


class ShareBasis(NamedTuple):
    """From every filing, those after the as-of date too, since the prices may have been exported after them."""

    splits: Sequence[Split]
    last_report: date
    """When the newest report whose facts have arrived was filed."""
    listed: Sequence[Filing]

    def unsettled_by(self, release: Announcement | None, shown: Sequence[Split], until: date) -> Filing | None:
        """A filing that may mean a split. `shown` are the splits of a note's accounts, where a release may add one."""
        known = [*self.splits, *shown]
        if release:
            recent = [each.ratio for each in known if release.filing.filed - each.filed < _STILL_MENTIONED]
            if any(all(abs(ratio / other - 1) > 0.02 for other in recent) for ratio in release.splits):
                return release.filing
        settled = max([self.last_report, *(each.filed for each in known)])
        signs = (each for each in self.listed if settled < each.filed <= until and not _ITEMS.isdisjoint(each.items))
        return next(signs, None)

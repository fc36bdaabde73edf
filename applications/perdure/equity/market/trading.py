"""Return, volatility, the move after earnings and valuation, on one share basis."""

import math
import statistics
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Remark
from perdure.equity.edgar.filings import Filing
from perdure.equity.figures.splits import Split, factor
from perdure.equity.release.announcements import Announcement
from perdure.equity.wording import listed, number, percent
from perdure.plugin.sources import Close

_WEEK = timedelta(days=7)
_SPANS = {"one month": 30, "three months": 91, "a year": 365}
# A split first shows in the next report, which for an annual filer may be a year on.
_FILED_WITHIN = timedelta(days=400)
_QUARTER_FILED_WITHIN = timedelta(days=150)
_JUMP = 1.8
# While a split may be under way, a step of 5-for-4 is suspect too.
_SUSPECT_JUMP = 1.2
# The logarithm of a ratio below which a split's step looks like a day's trading.
_PLAIN_STEP = 0.35
_TRADING_DAYS = 252

# A change in holders' rights, and an amendment of the charter or the bylaws.
_ITEMS = frozenset({"3.03", "5.03"})
_STILL_MENTIONED = timedelta(days=800)


def trading(
    closes: Sequence[Close],
    panel: Panel,
    splits: Sequence[Split],
    release: Filing | None,
    as_of: date,
    sign: Filing | None = None,
) -> Iterator[Remark]:
    """`splits` include those after `as_of`, only so that a file exported later can be put back on that day's basis.

    `sign` is a filing that may mean a further split.
    """
    even, seen = _evened(closes, splits)
    known = [close for close in even if close.day <= as_of]
    if not known:
        yield Remark(text=f"The prices begin after {as_of}.")
        return
    within = _QUARTER_FILED_WITHIN if panel.quarterly else _FILED_WITHIN
    unclear = {split: days for split in splits if (days := _small_steps(even, split, within))}
    applied = [each for each in splits if each in seen or (each.filed <= even[-1].day and each not in unclear)]
    is_certain = all(each in applied or (each in unclear and each.filed <= known[-1].day) for each in splits)
    scale = factor(applied, as_of)
    suspect = {day for days in unclear.values() for day in days}
    jumps = [
        at
        for at, (a, b) in enumerate(pairwise(known), 1)
        if b.day in suspect
        or max(a.price / b.price, b.price / a.price) >= (_SUSPECT_JUMP if sign and b.day > panel.latest.end else _JUMP)
    ]
    jump = known[jumps[-1]].day if jumps else None
    known, last = known[jumps[-1] if jumps else 0 :], known[-1]
    basis = ", on the share basis of the filings" if scale != 1 else ""
    text = f"Closed at ${number(last.price * scale, 2)} on {last.day}{basis}."
    if as_of - last.day > _WEEK:
        text = f"Stale by {(as_of - last.day).days:,} days. {text}"
    yield Remark(text=" ".join([text, *_returns(known), *_volatility(known)]))
    if jump and (as_of - jump).days <= _SPANS["a year"]:
        cause = "which may be a split" if jump in suspect else "and no filed split explains it"
        yield Remark(text=f"The price jumps on {jump}, {cause}. Nothing is measured across that day.")
    if release:
        yield from _reaction(known, release)
    if sign and sign.filed <= as_of:
        text = f"No valuation: the {sign.form} of {sign.filed} may mean a split that no report shows yet."
        yield Remark(text=text, accessions=(sign.accession,))
    elif is_certain and not sign and not (jump and jump > panel.latest.end):
        yield from _valuation(last.price * scale, panel)
    else:
        yield Remark(text="No valuation: the prices may be on another share basis than the filings.")


def _evened(closes: Sequence[Close], splits: Sequence[Split]) -> tuple[list[Close], list[Split]]:
    """With the step taken out that each split leaves in prices as traded, and the splits that had left one."""
    even, seen = list(closes), []
    for split in splits:
        size = abs(math.log(split.ratio))
        steps = [
            (abs(math.log(a.price / b.price / split.ratio)), b.day)
            for a, b in pairwise(even)
            if split.filed - _FILED_WITHIN < b.day <= split.filed
        ]
        if steps and size > _PLAIN_STEP and (step := min(steps))[0] < min(size / 5, 0.25):
            even = [Close(day=c.day, price=c.price / split.ratio) if c.day < step[1] else c for c in even]
            seen.append(split)
    return even, seen


def _small_steps(closes: Sequence[Close], split: Split, within: timedelta) -> list[date]:
    """The days on which prices as traded may have taken a split that is too small to be evened out."""
    size = abs(math.log(split.ratio))
    return [
        b.day
        for a, b in (pairwise(closes) if size <= _PLAIN_STEP else ())
        if split.filed - within < b.day <= split.filed and abs(math.log(a.price / b.price / split.ratio)) < size / 2
    ]


def _on(closes: Sequence[Close], day: date) -> Close | None:
    return next((close for close in reversed(closes) if day - _WEEK < close.day <= day), None)


def _returns(closes: Sequence[Close]) -> Iterator[str]:
    last = closes[-1]
    bases = {name: base for name, days in _SPANS.items() if (base := _on(closes, last.day - timedelta(days)))}
    if moves := [f"{percent(last.price / base.price - 1, signed=True)} over {name}" for name, base in bases.items()]:
        yield f"The price moved {listed(moves)}."


def _volatility(closes: Sequence[Close]) -> Iterator[str]:
    pairs = list(pairwise(closes[-64:]))
    if len(pairs) >= 20 and max(b.day - a.day for a, b in pairs) < _WEEK:
        spread = statistics.stdev(math.log(b.price / a.price) for a, b in pairs)
        yield f"Volatility was {percent(spread * math.sqrt(_TRADING_DAYS))} a year, over {len(pairs)} trading days."


def _reaction(closes: Sequence[Close], release: Filing) -> Iterator[Remark]:
    """Over two sessions, since the release may have come before the open or after the close."""
    before = _on(closes, release.filed - timedelta(1))
    after = next((close for close in closes if release.filed < close.day), None)
    if before and after and after.day - before.day < _WEEK:
        move = percent(after.price / before.price - 1, signed=True)
        text = f"Around the release of {release.filed} it moved {move}, from the close of {before.day} to {after.day}."
        yield Remark(text=text, accessions=(release.accession,))


def _is_owner(panel: Panel) -> bool:
    """Where minorities take much of the result, the listed shares have no claim on that much of the revenue."""
    pretax, tax, income = (panel.value(name, panel.latest) for name in ("pretax_income", "income_tax", "net_income"))
    return pretax is None or tax is None or income is None or abs(income) >= 0.7 * abs(pretax - tax)


def _valuation(price: float, panel: Panel) -> Iterator[Remark]:
    """Not for foreign filers, whose traded receipt may stand for several shares."""
    if not (panel.quarterly and panel.accounts.currency == "USD"):
        return
    periods, parts = panel.twelve_months(panel.latest)[::-1], []
    eps, revenue = (panel.trailing(metric, panel.latest) for metric in ("eps_diluted", "revenue"))
    # Below once earnings, the EPS is likelier to be another share class's.
    if eps and 0.1 <= eps < price:
        parts.append(f"{price / eps:.1f} times GAAP diluted EPS of about {panel.units.amount('eps_diluted', eps)}")
    shares = next(filter(None, (panel.value("diluted_shares", period) for period in periods[:2])), None)
    if shares and revenue and revenue > 0 and (eps or 0) < price and panel.accounts.kind != "bank" and _is_owner(panel):
        parts.append(f"{price * shares / revenue:.1f} times revenue")
    if parts:
        cited = panel.accessions(panel.evidence("revenue", periods=periods))[:4]
        yield Remark(text=f"On the last four quarters, that price is {listed(parts)}.", accessions=cited)


class ShareBasis(NamedTuple):
    """Signs of a split that no report shows yet. Vendors adjust their prices for one at once, and it leaves no step.

    It draws on every filing, those after the as-of date too, since the prices may have been exported after them.
    """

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

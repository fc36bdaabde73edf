"""What the companies of a watchlist have in common, from the states of their latest notes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from perdure.equity.analysis.measures import NO_RATE
from perdure.equity.checkpoints import NoteState
from perdure.equity.note.links import plain
from perdure.equity.wording import number, percent

_MOST_THEMES = 3
_MOST_NAMED = 4
_SAME_SEASON_DAYS = 100


class _Theme(NamedTuple):
    up: str
    down: str
    noise: float
    in_points: bool


_THEMES = {
    "revenue": _Theme("Revenue grew on the year", "Revenue fell on the year", 0.005, in_points=False),
    "pace": _Theme(
        "The yearly change in revenue improved on the period before",
        "The yearly change in revenue weakened from the period before",
        0.01,
        in_points=True,
    ),
    "operating_margin": _Theme("Operating margin rose on the year", "Operating margin fell on the year", 0.0025, True),
    "net_income": _Theme("Net income rose on the year", "Net income fell on the year", 0.005, in_points=False),
    "free_cash_flow": _Theme("Free cash flow rose on the year", "Free cash flow fell on the year", 0.02, False),
}


def themes(states: Sequence[dict[str, Any]]) -> list[str]:
    """Up to three Markdown sentences. A theme takes two companies, and most of those that report the measure."""
    notes = sorted(map(NoteState.model_validate, states), key=lambda note: note.as_of)
    notes = list({note.company.cik: note for note in notes}.values())
    season = [note for note in notes if (note.period.end - note.as_of).days > -2 * _SAME_SEASON_DAYS]
    newest = max((note.period.end for note in season), default=None)
    season = [note for note in season if newest and (newest - note.period.end).days <= _SAME_SEASON_DAYS]
    found = []
    for name, theme in _THEMES.items():
        measured = sorted(
            (note for note in season if name in note.signals), key=lambda n: (-abs(n.signals[name]), n.company.ticker)
        )
        for sign, words in ((1, theme.up), (-1, theme.down)):
            alike = [note for note in measured if sign * note.signals[name] > theme.noise]
            if len(alike) >= 2 and len(alike) > len(measured) / 2:
                contrary = [note for note in measured if sign * note.signals[name] < -theme.noise]
                text = f"{words} at {len(alike)} of the {len(measured)} companies that can be compared: "
                text += _named(alike, name, _MOST_NAMED)
                text += f"; it went the other way at {_named(contrary, name, 2)}." if contrary else "."
                found.append((len(alike), text))
    return [text for _, text in sorted(found, key=lambda item: -item[0])[:_MOST_THEMES]]


def _named(notes: Sequence[NoteState], signal: str, most: int) -> str:
    names = []
    for note in notes[:most]:
        value = note.signals[signal]
        if abs(value) == NO_RATE:
            size = "up" if value > 0 else "down"
        elif _THEMES[signal].in_points:
            size = f"{number(100 * value, 1, signed=True)} points"
        else:
            size = percent(value, signed=True)
        label = note.period.label
        if note.basis == "preliminary":
            label += ", preliminary"
        source = note.figures[0].source
        cited = f"{label}, {source}" if note.company.fictional else f"[{label}]({source})"
        names.append(f"{plain(note.company.ticker)} {size} ({cited})")
    return ", ".join(names) + (f" and {len(notes) - most} more" if len(notes) > most else "")

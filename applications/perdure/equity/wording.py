"""How numbers and metrics are written."""

from collections.abc import Sequence

from perdure.equity.figures.figure import Figure

NAMES = {
    "eps_diluted": "diluted EPS",
    "cash": "cash and equivalents",
    "credit_provision": "provision for credit losses",
    "noninterest_expense": "non-interest expense",
    "pretax_income": "pre-tax income",
    "premiums": "premiums earned",
    "cash_and_investments": "cash with short-term investments",
    "long_term_securities": "long-term marketable securities",
    "debt_securities": "debt securities available for sale",
    "debt_current": "debt due within a year",
    "impairment": "impairment charges",
    "restructuring": "restructuring charges",
    "share_issues": "proceeds of share issues",
    "equity": "shareholders' equity",
}


def name_of(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapital(text: str) -> str:
    """For the middle of a sentence. An abbreviation keeps its capitals."""
    return text if text[:2].isupper() else text[:1].lower() + text[1:]


def listed(items: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def number(value: float, places: int = 0, *, signed: bool = False) -> str:
    """With separators and a true minus sign. What rounds to zero has no sign."""
    text = f"{abs(value):,.{places}f}"
    if not text.strip("0.,"):
        return text
    if value < 0:
        return f"−{text}"
    return f"+{text}" if signed else text


def percent(share: float, *, signed: bool = False) -> str:
    return number(100 * share, 0 if abs(share) >= 0.9995 else 1, signed=signed) + "%"


def points(now: float, then: float) -> str:
    """The gap between two percentages as they are printed, so that a reader's own subtraction agrees."""
    return f"{abs(round(100 * now, 1) - round(100 * then, 1)):.1f} points"


def hedged(amount: str, is_estimate: bool) -> str:
    """An estimate is never written as if it were exact."""
    return f"about {amount}" if is_estimate else amount


def moved(growth: float) -> str:
    """As in "rose 7.1%", or "was flat"."""
    if abs(growth) < 0.0005:
        return "was flat"
    return f"{'rose' if growth > 0 else 'fell'} {percent(abs(growth))}"


class Units:
    """One scale for a whole note, so that its text and its table agree."""

    def __init__(self, currency: str, latest: Sequence[Figure], figures: Sequence[Figure]) -> None:
        """The `latest` period's figures decide the scale, and all the `figures` how many places are shown."""
        size = max(abs(f.value) for f in latest if f.metric in ("revenue", "net_income"))
        if size >= 1e12:
            self._scale, self._suffix, word = 1e9, "bn", "billions"
        elif size >= 1e7:
            self._scale, self._suffix, word = 1e6, "m", "millions"
        else:
            self._scale, self._suffix, word = 1e3, "k", "thousands"
        finer = any(f.value % self._scale for f in figures if f.metric in ("revenue", "net_income"))
        self._places = 1 if finer and (size / self._scale < 2000 or self._suffix == "bn") else 0
        self._symbol = "$" if currency == "USD" else f"{currency} "
        self.caption = f"{currency} {word}"

    def cell(self, metric: str, value: float) -> str:
        """The bare number, for a table whose caption gives the scale."""
        if metric == "eps_diluted":
            return number(value, 2)
        if metric == "diluted_shares":
            if value >= 1e9:
                return number(value / 1e6)
            return number(value / 1e6, 1 if value >= 1e7 else 3)
        return number(value / self._scale, self._places)

    def amount(self, metric: str, value: float) -> str:
        """The number with its currency and scale, for a sentence."""
        if metric == "diluted_shares":
            return f"{self.cell(metric, value)}m"
        text = self.cell(metric, value)
        sign = "−" if text.startswith("−") else ""
        return f"{sign}{self._symbol}{text.removeprefix('−')}{'' if metric == 'eps_diluted' else self._suffix}"

    def money(self, value: float) -> str:
        return self.amount("", value)


def units_of(figures: Sequence[Figure]) -> Units:
    """For the figures that are stored with a note, which have its revenue or its net income."""
    currency = next(figure.unit for figure in figures if figure.metric in ("revenue", "net_income"))
    return Units(currency, figures, figures)

"""The numbers and directions of one clause, set against the evidence for its metric."""

from perdure.equity.analysis.panel import Pair, Panel, too_coarse
from perdure.equity.commentary import language
from perdure.equity.commentary.evidence import MARGINS, Evidence
from perdure.equity.commentary.language import Number, Token
from perdure.equity.figures.calendar import Period

_MULTIPLES = {"doub": 2, "trip": 3, "treb": 3, "quad": 4, "halv": 0.5}
_COARSEST = 0.05


class UnverifiedError(Exception):
    """Says why, in words for the model."""


class Assertion:
    def __init__(self, evidence: Evidence, panel: Panel, period: Period, base: Period | None, is_loss: bool) -> None:
        self._evidence = evidence
        self._metric = evidence.metric or ""
        self._currency = None if self._metric == "diluted_shares" else panel.accounts.currency
        self._now, self._then = evidence.value(period), evidence.value(base) if period == panel.latest else None
        self._is_loss = is_loss

    def check(self, clause: list[Token], moves: list[str]) -> None:
        for word in moves:
            self._require(self._moved(word), word)
        comparing = False
        first = next((token for token in clause if token.metric), None)
        is_loss = self._is_loss
        if first and is_loss and not any(token.kind == "against" for token in clause[: clause.index(first)]):
            self._require(self._now is not None and self._now < 0, first.text)
        for index, token in enumerate(clause):
            comparing = token.kind == "against" or (comparing and token.text != "to")
            is_loss = "loss" in token.text.split() if token.metric else is_loss
            hedge = next((t.kind for t in clause[max(index - 1, 0) : index] if t.kind in ("above", "below")), "")
            if token.kind == "multiple":
                multiple = _MULTIPLES[token.text[:4]]
                hedge = hedge if multiple > 1 else {"above": "below", "below": "above"}.get(hedge, "")
                growth = self._growth()
                number = Number(multiple, multiple / 10, "times", 0, None)
                self._require(growth is not None and _agrees(number, 1 + growth, hedge, reach=0.5), token.text)
            elif token.number:
                before = [
                    t.text
                    for t in clause[:index]
                    if t.text not in language.ROUGHLY and t.kind not in ("above", "below")
                ]
                after = clause[index + 1].text if index + 1 < len(clause) else ""
                is_change = not comparing and (
                    bool(language.MOVES.intersection([*before[-1:], after]))
                    or before[-1:] == ["by"]
                    or (before[-1:] == ["of"] and bool(language.MOVES.intersection(before[-2:])))
                )
                if self._evidence.estimate and language.ROUGHLY.isdisjoint(t.text for t in clause):
                    raise UnverifiedError(f'{token.text!r} is an estimate, so write "about"')
                level = self._then if comparing else self._now
                if token.number.unit == "amount" or (token.number.unit == "percent" and self._metric in MARGINS):
                    right = self._amount(token.number, hedge, level, is_change, is_loss)
                else:
                    is_rate = not comparing and before[-1:] != ["to"] and bool(moves or token.number.sign)
                    right = is_rate and self._rate(token.number, hedge)
                self._require(right, token.text)

    def _require(self, right: bool, words: str) -> None:
        if not right:
            raise UnverifiedError(f"{words!r} does not agree with {self._evidence.id} ({self._evidence.text})")

    def _moved(self, word: str) -> bool:
        if self._now is None or self._then is None:
            return False
        change = self._now - self._then
        if word in language.FLAT:
            return abs(change) <= 0.005 * abs(self._then)
        if word in language.BETTER | language.WORSE:
            change *= -1 if self._metric in ("debt", "noninterest_expense", "credit_provision") else 1
        elif self._is_loss:
            change = -change if self._then < 0 else 0
        return change > 0 if word in language.UP | language.BETTER else change < 0

    def _growth(self) -> float | None:
        if self._now is None or self._then is None or self._metric in MARGINS or self._evidence.estimate:
            return None
        pair = Pair(-self._now, -self._then) if self._is_loss else Pair(self._now, self._then)
        return None if too_coarse(self._metric, pair) else pair.growth

    def _amount(self, number: Number, hedge: str, level: float | None, is_change: bool, is_loss: bool) -> bool:
        is_margin = self._metric in MARGINS
        if level is None or is_margin != (number.unit == "percent") or number.currency not in (None, self._currency):
            return False
        if is_change:
            if self._then is None or is_margin:
                return False
            change = level - self._then
            return number.sign * change >= 0 and _agrees(number, abs(change), hedge)
        return (level < 0) == (is_loss or number.sign < 0) and _agrees(number, abs(level), hedge)

    def _rate(self, number: Number, hedge: str) -> bool:
        if self._now is None or self._then is None:
            return False
        if number.unit == "points":
            # A reader may subtract the margins as they are printed.
            gaps = (self._now - self._then, round(self._now, 3) - round(self._then, 3))
            changes = list(gaps) if self._metric in MARGINS else []
        else:
            growth = self._growth()
            changes = [] if growth is None else [growth + (number.unit == "times")]
        return any(number.sign * change >= 0 and _agrees(number, abs(change), hedge) for change in changes)


def _agrees(number: Number, actual: float, hedge: str, reach: float = 0.1) -> bool:
    """Whether `actual` rounds to the number as it is written, or lies a little to the side that the hedge says."""
    if hedge == "above":
        return number.value <= actual <= number.value * (1 + reach)
    if hedge == "below":
        return number.value * 0.9 <= actual <= number.value
    error = abs(number.value - actual)
    # "$0.1 trillion" is a correct rounding of $124bn, and tells a reader something false.
    tolerable = _COARSEST * actual if number.unit in ("amount", "times") else max(0.15 * actual, 0.0005)
    return error <= number.step * 0.500001 and error <= tolerable

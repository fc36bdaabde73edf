"""A trend as an SVG bar chart. It has no style attribute or script, which the console's policy would refuse."""

from markupsafe import Markup

from perdure.equity.checkpoints import Trend

_WIDTH, _HEIGHT = 320, 170
_TOP, _BOTTOM = 36, 138
_TEXT = Markup('<text x="{:.1f}" y="{:.1f}" font-size="{}" text-anchor="{}">{}</text>')
_BAR = Markup('<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill-opacity="{}"/>')
_CHART = Markup(
    '<svg viewBox="0 0 {width} {height}" role="img" aria-label="{label}" fill="currentColor">{parts}'
    '<line x1="0" x2="{width}" y1="{axis:.1f}" y2="{axis:.1f}" stroke="currentColor" stroke-width="0.5"/></svg>'
)


def chart_of(trend: Trend) -> Markup:
    values = [0.0, *(bar.value for bar in trend.bars if bar.value is not None)]
    scale = (_BOTTOM - _TOP) / (max(values) - min(values) or 1)
    axis, slot = _TOP + max(values) * scale, _WIDTH / len(trend.bars)
    parts = [_TEXT.format(0, 13, 12, "start", trend.title)]
    for index, bar in enumerate(trend.bars):
        middle, height = (index + 0.5) * slot, abs(bar.value or 0) * scale
        is_loss = (bar.value or 0) < 0
        if bar.value is not None:
            shade = 1 if bar is trend.bars[-1] else 0.5
            parts.append(
                _BAR.format(middle - 0.35 * slot, axis if is_loss else axis - height, 0.7 * slot, height, shade)
            )
        parts.append(_TEXT.format(middle, axis + height + 10 if is_loss else axis - height - 3, 9, "middle", bar.text))
        year, _, quarter = bar.label.partition(" Q")
        parts.append(_TEXT.format(middle, _HEIGHT - 11, 8, "middle", quarter and f"Q{quarter}"))
        parts.append(_TEXT.format(middle, _HEIGHT - 2, 8, "middle", year))
    label = f"{trend.title}: " + "; ".join(f"{bar.label} {bar.text}" for bar in trend.bars if bar.value is not None)
    return _CHART.format(width=_WIDTH, height=_HEIGHT, label=label, parts=Markup().join(parts), axis=axis)

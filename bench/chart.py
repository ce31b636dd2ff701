"""The chart of the comparisons with LangGraph."""

from math import ceil, floor, log10

from bench.report import times
from bench.turns import Turns


def chart(compared: dict[str, Turns]) -> str:
    """Bars from 1x on a logarithmic axis, on a white ground that suits a dark page too."""
    left, span, top, pitch = 150, 480, 64, 30
    ratios = [ratio for turns in compared.values() for ratio in turns.ratios]
    low, high = floor(log10(min(1, *ratios))), ceil(log10(max(10, *ratios)))
    bottom = top + pitch * len(compared)

    def x(ratio: float) -> float:
        return round(left + span * (log10(ratio) - low) / (high - low), 1)

    shapes = [
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
        '<text x="16" y="26" font-size="15" font-weight="600">LangGraph\'s cost divided by signoff\'s</text>',
        '<text x="16" y="46" fill="#59636e">Bars are medians and lines are ranges. The scale is logarithmic.</text>',
    ]
    for tick in (10**power for power in range(low, high + 1)):
        shapes.append(f'<path d="M{x(tick)} {top}V{bottom}" stroke="#d1d9e0"/>')
        shapes.append(f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle" fill="#59636e">{tick:,}x</text>')
    for number, (name, turns) in enumerate(compared.items()):
        y = top + pitch * number
        start, end = sorted([x(1), x(turns.ratio)])
        shapes += [
            f'<text x="{left - 10}" y="{y + 19}" text-anchor="end">{name}</text>',
            f'<rect x="{start}" y="{y + 6}" width="{end - start:.1f}" height="18" fill="#6cb6ff"/>',
            f'<path d="M{x(min(turns.ratios))} {y + 15}H{x(max(turns.ratios))}" stroke="#1f2328" stroke-width="2"/>',
            f'<text x="704" y="{y + 19}" text-anchor="end" font-weight="600">{times(turns.ratio)}</text>',
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 32}" viewBox="0 0 720 {bottom + 32}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="13" fill="#1f2328">', *shapes, "</svg>\n"])

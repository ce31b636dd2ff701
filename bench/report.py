"""Tables for the terminal and for docs/performance.md, and the chart."""

import os
import platform
import re
from datetime import date
from importlib.metadata import version
from math import ceil, log10
from pathlib import Path
from typing import NamedTuple

from bench.probes import ROOT, expect

DOCS = ROOT / "docs"


class Bar(NamedTuple):
    name: str
    ratio: float
    must_reach: int
    goal: int


class Table:
    def __init__(self, *columns: str) -> None:
        self.rows = [columns]
        self.bars: list[Bar] = []

    def add(self, *cells: str) -> None:
        self.rows.append(cells)

    def markdown(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        head, *body = ([cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in self.rows)
        return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["-" * width for width in widths], *body])


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def times(ratio: float) -> str:
    return f"{_rounded(ratio)}x"


def duration(seconds: float) -> str:
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{_rounded(seconds / unit)} {name}"


def size(count: float) -> str:
    return f"{_rounded(count / 1e6)} MB" if count >= 1e6 else f"{_rounded(count / 1e3)} kB"


def setting() -> str:
    """The hardware and versions behind a figure."""
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return (
        f"{os.cpu_count()} cores ({models[0] if models else platform.machine()}), {platform.system()}, "
        f"Python {platform.python_version()}, signoff {version('signoff')}, LangGraph {version('langgraph')}."
    )


def publish(docs: Path, group: str, table: Table) -> None:
    """Replace what stands between a group's markers, and the chart if the table has bars."""
    page = docs / "performance.md"
    start, end = f"<!-- bench:{group} -->", f"<!-- /bench:{group} -->"
    before, _, rest = page.read_text("utf-8").partition(start)
    _, found, after = rest.partition(end)
    expect(found, f"{page} holds {start} and {end}")
    parts = [table.markdown(), f"`python -m bench {group}` on {date.today()}: {setting()}"]
    if table.bars:
        (docs / "images").mkdir(exist_ok=True)
        (docs / "images" / "performance.svg").write_text(chart(table.bars), "utf-8")
        parts.insert(0, "![LangGraph's cost divided by signoff's, for each workload](images/performance.svg)")
    page.write_text(before + "\n\n".join([start, *parts, end]) + after, "utf-8")


def chart(bars: list[Bar]) -> str:
    """Horizontal bars on a logarithmic axis that starts at 1x, on a white ground that suits a dark page too."""
    left, span, top, pitch = 140, 500, 64, 30
    decades = ceil(log10(max(max(bar.ratio, bar.goal) for bar in bars)))
    bottom = top + pitch * len(bars)

    def x(ratio: float) -> float:
        return round(left + span * log10(max(ratio, 1)) / decades, 1)

    def mark(at: float, y: float, dashed: bool) -> str:
        return f'<path d="M{at} {y}v24" stroke="#1f2328" stroke-width="2" stroke-dasharray="{3 if dashed else 0}"/>'

    shapes = [
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
        '<text x="16" y="26" font-size="15" font-weight="600">LangGraph\'s cost divided by signoff\'s</text>',
        '<text x="16" y="46" fill="#59636e">Longer is better; the scale is logarithmic.</text>',
        f'{mark(520, 18, False)}<text x="528" y="35">must reach</text>',
        f'{mark(630, 18, True)}<text x="638" y="35">goal</text>',
    ]
    for tick in (10**power for power in range(decades + 1)):
        shapes.append(f'<path d="M{x(tick)} {top}V{bottom}" stroke="#d1d9e0"/>')
        shapes.append(f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle" fill="#59636e">{tick:,}x</text>')
    for number, bar in enumerate(bars):
        y = top + pitch * number
        shapes += [
            f'<text x="{left - 10}" y="{y + 19}" text-anchor="end">{bar.name}</text>',
            f'<rect x="{left}" y="{y + 6}" width="{x(bar.ratio) - left:.1f}" height="18" fill="#6cb6ff"/>',
            mark(x(bar.must_reach), y + 3, False) + mark(x(bar.goal), y + 3, True),
            f'<text x="704" y="{y + 19}" text-anchor="end" font-weight="600">{times(bar.ratio)}</text>',
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 32}" viewBox="0 0 720 {bottom + 32}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="13" fill="#1f2328">', *shapes, "</svg>\n"])

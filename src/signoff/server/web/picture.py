"""Laying a graph out in rows, for a template to draw as SVG."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple
from unicodedata import east_asian_width

from signoff.constants import END, START
from signoff.server.web.markup import plain

MAX_NODES = 150
_HEIGHT, _ROW, _GAP, _MARGIN = 36, 80, 28, 32
_LETTER, _PADDING, _LANE, _MAX_LETTERS = 8, 32, 4, 28


class Link(NamedTuple):
    source: str
    target: str
    conditional: bool = False


@dataclass(eq=False)
class Box:
    """A node, or with no name a place where a link passes through a row. `x` and `y` are its centre."""

    name: str = ""
    text: str = ""
    width: float = _LANE
    height: float = _HEIGHT
    x: float = 0
    y: float = 0


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[tuple[Link, str]]
    """Each link with its SVG path."""


def _box(name: str) -> Box:
    text = plain({START: "start", END: "end"}.get(name, name))
    text = text if len(text) <= _MAX_LETTERS else f"{text[: _MAX_LETTERS - 1]}…"
    return Box(name, text, _PADDING + _LETTER * sum(2 if east_asian_width(c) in "WF" else 1 for c in text))


def _ranks(names: Sequence[str], links: Sequence[Link]) -> dict[str, int]:
    """Each node's row. Only a link that closes a loop leads upwards."""
    seen, finished = {END}, list[str]()

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for link in links:
                if link.source == name:
                    visit(link.target)
            finished.append(name)

    for name in sorted(names, key=lambda name: name != START):
        visit(name)
    ranks: dict[str, int] = {}
    for name in reversed(finished):
        above = (ranks[link.source] for link in links if link.target == name and link.source in ranks)
        ranks[name] = 1 + max(above, default=-1)
    return ranks | ({END: 1 + max(ranks.values(), default=-1)} if END in names else {})


def _place(rows: Sequence[list[Box]], above: dict[Box, list[Box]]) -> float:
    """Centre each row, ordered by where its boxes' links come from. Returns the picture's width."""
    widths = [sum(box.width + _GAP for box in row) - _GAP for row in rows]
    whole = max(widths) + 2 * _MARGIN
    for rank, (row, width) in enumerate(zip(rows, widths, strict=True)):
        left = (whole - width) / 2
        for box in sorted(row, key=lambda box: fmean([other.x for other in above[box]] or [whole])):
            box.x, box.y = left + box.width / 2, _HEIGHT + rank * _ROW
            left += box.width + _GAP
    return whole


def _port(box: Box, routes: Sequence[list[Box]], route: list[Box], end: int) -> float:
    """Where a route meets the box at its upper (0) or lower (-1) end. Those that share that side are spread out."""
    sharing = sorted((other for other in routes if other[end] is box), key=lambda other: other[-2 if end else 1].x)
    position = next(n for n, other in enumerate(sharing) if other is route)
    return box.x + (position - (len(sharing) - 1) / 2) * min(18, (box.width - _PADDING) / len(sharing))


def _curve(route: list[Box], routes: Sequence[list[Box]], upwards: bool) -> str:
    (first, *lanes, last), half = route, _HEIGHT / 2
    points = [
        (_port(first, routes, route, 0), first.y + half),
        *((lane.x, lane.y + side) for lane in lanes for side in (-half, half)),
        (_port(last, routes, route, -1), last.y - half),
    ]
    points = points[::-1] if upwards else points
    bends = (f"C{x:g} {(y + v) / 2:g} {u:g} {(y + v) / 2:g} {u:g} {v:g}" for (x, y), (u, v) in pairwise(points))
    return f"M{points[0][0]:g} {points[0][1]:g}{''.join(bends)}"


def lay_out(names: Sequence[str], links: Sequence[Link]) -> Picture | None:
    """The picture of these nodes and of those that the links name, or None if there are none or too many."""
    names = list(dict.fromkeys([*names, *(name for link in links for name in (link.source, link.target))]))
    if not 0 < len(names) <= MAX_NODES:
        return None
    ranks, boxes = _ranks(names, links), {name: _box(name) for name in names}
    rows = [[boxes[name] for name in names if ranks[name] == rank] for rank in range(max(ranks.values()) + 1)]
    above: dict[Box, list[Box]] = defaultdict(list)
    routes: dict[Link, list[Box]] = {}
    for link in (link for link in links if link.source != link.target):
        top, bottom = sorted((link.source, link.target), key=ranks.__getitem__)
        lanes = [Box() for _ in range(ranks[top] + 1, ranks[bottom])]
        for row, lane in zip(rows[ranks[top] + 1 :], lanes, strict=False):
            row.append(lane)
        routes[link] = [boxes[top], *lanes, boxes[bottom]]
        for upper, lower in pairwise(routes[link]):
            above[lower].append(upper)
    width, every = _place(rows, above), list(routes.values())
    arrows = [(link, _curve(route, every, route[0].name != link.source)) for link, route in routes.items()]
    loops = ((link, boxes[link.source]) for link in links if link.source == link.target)
    arrows += [(link, f"M{box.x + box.width / 2:g} {box.y - 9:g}c30 -12 30 30 0 18") for link, box in loops]
    return Picture(width, 2 * _HEIGHT + (len(rows) - 1) * _ROW, list(boxes.values()), arrows)

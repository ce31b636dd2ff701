"""Writing a part's result into the docs.

The comparisons with LangGraph share a table, a chart and the READMEs' headlines. Their turns are kept in
bench/figures.json, so that one of them can be measured again by itself.
"""

import json
from pathlib import Path
from statistics import median

from bench.chart import chart
from bench.probes import BenchError, expect
from bench.report import Table, duration, setting, times
from bench.speed import COMPARISONS
from bench.turns import MAX_SPREAD, Turns

PAGE, CHART, FIGURES = "docs/performance.md", "docs/images/performance.svg", "bench/figures.json"
_IN_HEADLINE = ("ticket_far", "ticket_model_far", "chat_bytes")
HEADLINES = {
    "README.md": (
        "With PostgreSQL 2 ms away, a ticket in LangChain's agent runs {ticket_far}x as fast as on LangGraph if\n"
        "  the model takes no time, and {ticket_model_far}x if it takes 60 ms a call. A long chat takes {chat_bytes}x\n"
        "  fewer bytes"
    ),
    "README.zh.md": (
        "PostgreSQL 相距 2 毫秒时，LangChain 智能体处理一张工单的速度：不计模型耗时是 LangGraph 的 {ticket_far} 倍，"
        "模型每次耗时 60 毫秒则是 {ticket_model_far} 倍；长对话占用的磁盘空间只有它的 1/{chat_bytes}"
    ),
}


def _ratio_cells(turns: Turns) -> list[str]:
    extremes = f"{times(min(turns.ratios))} to {times(max(turns.ratios))}"
    return [times(turns.ratio), extremes if len(turns.ratios) > 1 else ""]


def _comparisons(compared: dict[str, Turns]) -> Table:
    table = Table("workload", "signoff", "LangGraph", "ratio", "range")
    for name, turns in compared.items():
        table.add(name, *(COMPARISONS[name].shown(median(costs)) for costs in turns), *_ratio_cells(turns))
    return table


def table_of(name: str, result: Table | Turns) -> Table:
    if isinstance(result, Table):
        return result
    if name in COMPARISONS:
        return _comparisons({name: result})
    table = Table("short chat", "ten times as long", "ratio", "range")
    table.add(*(duration(median(costs)) for costs in result), *_ratio_cells(result))
    return table


def _replace(file: Path, marker: str, text: str) -> None:
    start, end = f"<!-- bench:{marker} -->", f"<!-- /bench:{marker} -->"
    before, _, rest = file.read_text("utf-8").partition(start)
    _, found, after = rest.partition(end)
    expect(found, f"{file} holds {start} and {end}")
    file.write_text(before + start + text + end + after, "utf-8")


def _write_section(root: Path, marker: str, *paragraphs: str) -> None:
    _replace(root / PAGE, marker, "\n\n".join(["", *paragraphs, ""]))


def _write_comparison(root: Path, name: str, turns: Turns) -> None:
    file = root / FIGURES
    kept = json.loads(file.read_text("utf-8")) | {name: {"setting": setting(), "turns": turns}}
    kept = {each: kept[each] for each in COMPARISONS if each in kept}
    file.write_text(json.dumps(kept, indent=1) + "\n", "utf-8")

    compared = {each: Turns(*figure["turns"]) for each, figure in kept.items()}
    settings: dict[str, list[str]] = {}
    for each, figure in kept.items():
        settings.setdefault(figure["setting"], []).append(f"`{each}`")
    notes = [f"{', '.join(names) if len(settings) > 1 else 'Measured'} on {at}" for at, names in settings.items()]
    image = "![LangGraph's cost divided by signoff's, for each workload](images/performance.svg)"
    (root / CHART).parent.mkdir(exist_ok=True)
    (root / CHART).write_text(chart(compared), "utf-8")
    _write_section(root, "speed", image, _comparisons(compared).markdown(), *notes)

    if all(each in compared for each in _IN_HEADLINE):
        ratios = {each: compared[each].ratio for each in _IN_HEADLINE}
        shown = {each: f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}" for each, ratio in ratios.items()}
        for readme, headline in HEADLINES.items():
            _replace(root / readme, "headline", headline.format(**shown))


def publish(root: Path, name: str, result: Table | Turns) -> None:
    """Replace one part's figures in the repository at `root`, unless its turns show a noisy machine."""
    if isinstance(result, Turns) and result.spread > MAX_SPREAD:
        raise BenchError(
            f"The machine is too noisy: the middle half of the ratios spans {result.spread:.0%} of their median, and "
            f"{MAX_SPREAD:.0%} is the most that is published. The docs keep what they had. "
            "Stop other work, or give more --turns."
        )
    if name in COMPARISONS:
        _write_comparison(root, name, result)
    else:
        _write_section(root, name, table_of(name, result).markdown(), f"Measured on {setting()}")

"""Figures as text."""

import os
import platform
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path


class Table:
    def __init__(self, *columns: str) -> None:
        self.rows = [columns]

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
    """The date, hardware and versions behind a figure."""
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return (
        f"{date.today()}, {os.cpu_count()} cores ({models[0] if models else platform.machine()}), {platform.system()}, "
        f"Python {platform.python_version()}, signoff {version('signoff')}, LangGraph {version('langgraph')}."
    )

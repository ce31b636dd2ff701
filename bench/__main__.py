"""Measure signoff, beside LangGraph where both can do the same work."""

import argparse
import sys
import time
from functools import partial

from bench import backlog, chat, commits, growth, report, serving, speed, workers
from bench.probes import BenchError, Effort

GROUPS = {
    "speed": speed.group,
    "commits": commits.group,
    "chat": chat.group,
    "scale": growth.scale_group,
    "memory": growth.memory_group,
    "backlog": backlog.sqlite_group,
    "pickup": workers.pickup_group,
    "http": serving.group,
    "pg_speed": speed.postgres_group,
    "pg_backlog": backlog.postgres_group,
    "pg_fleet": workers.fleet_group,
}
DEFAULT = ["speed", "commits"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    choices = f"all, a group ({', '.join(GROUPS)}) or one workload of speed ({', '.join(speed.WORKLOADS)})"
    names_help = f"{choices}; the default is {' '.join(DEFAULT)}"
    parser.add_argument("names", nargs="*", metavar="NAME", type=str.lower, default=DEFAULT, help=names_help)
    parser.add_argument("--quick", action="store_true", help="tiny sizes: checks the results, and times mean nothing")
    parser.add_argument("--repeats", type=int, metavar="N", help="runs behind a comparison's median (3; 1 if quick)")
    parser.add_argument("--write", action="store_true", help="put each group's table into docs/performance.md")
    given = parser.parse_args()
    for name in given.names:
        if name not in ("all", *GROUPS, *speed.WORKLOADS):
            parser.error(f"there is no {name!r}. Choose {choices}.")
        if given.write and name in speed.WORKLOADS:
            parser.error(f"--write replaces a whole group's table, so name `speed` and not `{name}`.")
    if given.write and given.quick:
        parser.error("--write would publish figures that --quick makes meaningless.")
    if given.repeats is not None and given.repeats < 1:
        parser.error("--repeats is at least 1.")
    return given


def main() -> int:
    given = arguments()
    effort = Effort(given.quick, given.repeats or (1 if given.quick else 3))
    chosen = dict(GROUPS) if "all" in given.names else {name: GROUPS[name] for name in given.names if name in GROUPS}
    if "speed" not in chosen and (only := [name for name in speed.WORKLOADS if name in given.names]):
        chosen = {"speed": partial(speed.group, only=only), **chosen}
    print(report.setting(), "Quick: the sizes are tiny and the figures mean nothing." * given.quick, flush=True)
    failed = False
    for name, group in chosen.items():
        print(f"\n{name}", flush=True)
        started = time.monotonic()
        try:
            table = group(effort)
        except BenchError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed = True
            continue
        print(f"{table.markdown()}\n({time.monotonic() - started:.0f} s)", flush=True)
        if given.write:
            report.publish(report.DOCS, name, table)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

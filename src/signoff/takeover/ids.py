"""LangGraph's ids and namespaces. Its rows do not say which task wrote them, but an id is a digest of what would."""

from uuid import UUID

from xxhash import xxh3_128_hexdigest

from signoff.storage.langgraph.tables import Saved

NO_TASK = str(UUID(int=0))
"""Writes what a caller's `Command` carries."""
PULL, PUSH = "__pregel_pull", "__pregel_push"


def _inside(ns: str, part: str) -> str:
    return f"{ns}|{part}" if ns else part


def task_id(saved: Saved, name: str, *how: str, around: str | None = None) -> str:
    """The id of a checkpoint's task, from its name, `how` it came to run, and the namespace `around` it."""
    text = "".join([_inside(saved.ns if around is None else around, name), str(saved.step + 1), name, *how])
    return str(UUID(xxh3_128_hexdigest(UUID(saved.id).bytes + text.encode())))


def task_ns(around: str, name: str, id: str) -> str:
    return _inside(around, f"{name}:{id}")


def question_id(ns: str, nth: int) -> str:
    """The id of a task's question after its first. Older versions give them all the id of the first."""
    return xxh3_128_hexdigest(f"{ns}|{nth}".encode())


def call_of(ns: str) -> tuple[str, int]:
    """The namespace of the task that calls a subgraph, and how many subgraphs it had called before."""
    caller, _, last = ns.rpartition("|")
    return (caller, int(last)) if caller and last.isdigit() else (ns, 0)


def without_tasks(ns: str) -> str:
    """What a task's namespace is to a subgraph that keeps its state from call to call."""
    return "|".join(part.partition(":")[0] for part in ns.split("|") if not part.isdigit())

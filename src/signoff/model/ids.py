"""The ids and namespaces that users see. They are worked out from stored numbers when somebody asks."""

from functools import lru_cache
from typing import Any

from signoff.errors import UnknownThread


@lru_cache(maxsize=256)
def stem(nonce: str, seq: int) -> str:
    return f"{seq >> 32:08x}-{seq >> 16 & 0xFFFF:04x}-{seq & 0xFFFF:04x}-{nonce[:4]}-{nonce[4:10]}"


def checkpoint_id(nonce: str, seq: int) -> str:
    """Shaped like a UUID, and later ones sort later."""
    return stem(nonce, seq) + "ffffff"


def task_id(nonce: str, round: int, index: int) -> str:
    return f"{stem(nonce, round)}{index:06x}"


def seq_of(nonce: str, given: Any) -> int | None:
    """The number of a checkpoint id, or None if it is not one of this thread's."""
    try:
        seq = int(str(given)[:18].replace("-", ""), 16)
    except ValueError:
        return None
    return seq if 0 < seq < 2**63 and checkpoint_id(nonce, seq) == str(given) else None


def no_checkpoint(thread_id: str, ns: str, given: Any) -> UnknownThread:
    what = f"checkpoint {given!r}" if given else "checkpoint"
    return UnknownThread(
        f"Thread {thread_id!r} has no {what}{ns and f' in namespace {ns!r}'}. Nothing was changed. "
        "Take a config from get_state_history()."
    )


def task_ns(ns: str, node: str, task_id: str) -> str:
    """The namespace of the first subgraph that a task calls."""
    return f"{ns}|{node}:{task_id}" if ns else f"{node}:{task_id}"


def without_tasks(ns: str) -> str:
    """The namespace of a subgraph that keeps its state from call to call."""
    return "|".join(part.partition(":")[0] for part in ns.split("|"))

"""Keys: where inside a top-level step a question was asked, or a result was recorded. Only this module spells them.

A key is a path of segments, such as `100000002.0/graph#0/100000004.1/!#0`:

| segment | stands for |
|---|---|
| `ROUND.INDEX` | a task, by its step's round in hex and its index there |
| `ROUND.stop` | the breakpoint before a step |
| `KIND#N` | the Nth question, subgraph or call of a kind in the code that the segments before it lead to |
| a plain word | something that such code has only one of |

The key of a task or call is also its *scope*: the keys of everything inside it start with it. Keys are stored, and
idempotency keys are made from them, so their spelling never changes.
"""

from collections.abc import Iterator
from typing import Final, Literal

INTERRUPT: Final = "?"
APPROVAL: Final = "!"
SUBGRAPH: Final = "graph"
TOOLS: Final = "tools"
"""Counts a node's rounds of tool calls."""

ROUTING: Final = ">"
"""Starts the kinds in a task's conditional edges, which count apart from its node's."""
HANDLING: Final = "^"
"""The same for its error handler. Alone, it is the segment of the failure that is being handled."""

RAISED: Final = "raised"
"""A pause that the code raised by itself."""
REPLIES: Final = "replies"
"""What models replied to the code before it paused."""

BEGUN: Final = "begun"
"""A call that acts on a decision has begun."""
WRAPPED: Final = "wrapped"
"""An approved tool call is with a wrapper, which may make it by itself."""
ACTED: Final = "acted"
"""After a yes, a node has called a tool directly."""
KEYED: Final = "keyed"
"""The code has taken its idempotency key."""
AWAITED: Final = "awaited"
"""A call that has begun is a plain function that returned something to await."""
TRIED: Final = "tried"
"""A call has raised, so it is not new when its caller comes to it again."""
CUT: Final = "cut"
"""A top-level step was cut short while its tasks ran."""

Doubt = Literal["unsure", "died", "wrapped", "changed"]
"""Why a person is asked about a call: it left no result, it or its wrapper was cut short, or it has changed."""
DOUBTS: Final[tuple[Doubt, ...]] = ("unsure", "died", "wrapped", "changed")

_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/|:#>\0"})


def task(owner: str, round: int, index: int | str) -> str:
    """`owner` is the call of the subgraph that it is in, if any."""
    return f"{owner}/{round:x}.{index}" if owner else f"{round:x}.{index}"


def step(owner: str, round: int) -> str:
    """How the keys of a step's tasks begin."""
    return task(owner, round, "")


def breakpoint(owner: str, round: int) -> str:
    return task(owner, round, "stop")


def cut(round: int) -> str:
    return inside(task("", round, CUT), CUT)


def inside(scope: str, segment: str) -> str:
    return f"{scope}/{segment}"


def counted(kind: str, nth: int) -> str:
    return f"{kind}#{nth}"


def escaped(name: str) -> str:
    """A call's name, fit to be part of a segment or a namespace."""
    return name.translate(_ESCAPES).encode(errors="backslashreplace").decode()


def call(family: Literal["task", "once"], name: str) -> str:
    """The kind of the calls of a name."""
    return f"{family}.{escaped(name)}"


def tool_call(round: int, fingerprint: str = "") -> str:
    """The name of a tool call in a node's Nth round of them. Without a fingerprint, how all their names begin."""
    return f"{TOOLS}{round}~{fingerprint}"


def is_tool_call(segment: str) -> bool:
    return segment.startswith(call("task", TOOLS)) and "~" in segment


def doubt(why: Doubt, generation: int) -> str:
    return f"{why}{generation}"


def parent(key: str) -> str:
    """The scope that a key is directly in; empty for a top-level task."""
    return key.rpartition("/")[0]


def last(key: str) -> str:
    return key.rpartition("/")[2]


def scopes_around(key: str) -> Iterator[str]:
    """From the innermost to the top-level task."""
    while key := key.rpartition("/")[0]:
        yield key


def below(scope: str, key: str) -> str:
    """The segment by which a key leaves a scope that it is in."""
    return key[len(scope) + 1 :].partition("/")[0]


def is_within(key: str, scope: str) -> bool:
    return key.startswith(f"{scope}/")


def top_task(key: str) -> str:
    return key.partition("/")[0]


def within_task(key: str) -> str:
    """All of a key after its top-level task."""
    return key.partition("/")[2]


def top_round(key: str) -> int:
    return int(key.partition(".")[0], 16)


def task_in(step_scope: str, key: str) -> str:
    """The task of a step that a key is in."""
    return step_scope + key[len(step_scope) :].partition("/")[0]


def own_task(key: str) -> str:
    """The innermost task that a key is, or is in."""
    return next(scope for scope in (key, *scopes_around(key)) if is_task(scope))


def step_of(key: str) -> str:
    """The innermost step that a key is in."""
    return own_task(key).rpartition(".")[0] + "."


def moved(key: str, old: str, new: str) -> str:
    """A key after the scope or step that it starts with has got another name."""
    return new + key.removeprefix(old)


def nth(key: str) -> int:
    return int(key.rpartition("#")[2])


def sibling(key: str, nth: int) -> str:
    """The key of the Nth of the same kind in the same place."""
    return counted(key.rpartition("#")[0], nth)


def is_task(key: str) -> bool:
    """True for a breakpoint too, which stands in the place of its step's tasks."""
    return "#" not in (segment := last(key)) and "." in segment


def is_question(segment: str) -> bool:
    return segment.startswith((INTERRUPT, APPROVAL))


def is_routing(segment: str) -> bool:
    return segment.startswith(ROUTING)


def is_doubt(key: str) -> bool:
    return last(key).startswith(DOUBTS)

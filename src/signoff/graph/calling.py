"""Reading the arguments of `invoke` and `stream` into a run, and its outcome into what they return."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict

from signoff.constants import INTERRUPT, START
from signoff.engine.frames import Result
from signoff.engine.observe.outlet import Reader
from signoff.engine.program import Blueprint, Program
from signoff.engine.run.entry import Invocation
from signoff.engine.run.settings import Options
from signoff.engine.state import View
from signoff.graph.spec import plain_name
from signoff.graph.streams import print_chunk, reader, typed
from signoff.model.runtime import RunControl
from signoff.model.snapshots import GraphOutput
from signoff.model.threads import Durability

Breakpoints = Literal["*"] | Sequence[str] | None


class CallOptions(TypedDict, total=False):
    """The keyword arguments of `invoke`, `stream` and their async twins."""

    context: Any
    stream_mode: str | Sequence[str] | None
    print_mode: str | Sequence[str]
    output_keys: str | Sequence[str] | None
    interrupt_before: Breakpoints
    interrupt_after: Breakpoints
    durability: Durability | None
    checkpoint_during: bool | None
    control: RunControl | None
    subgraphs: bool
    debug: bool | None
    version: Literal["v1", "v2"]


_KNOWN = frozenset(CallOptions.__annotations__)


def breakpoints(blueprint: Blueprint, given: Breakpoints) -> frozenset[str]:
    if given == "*":
        return frozenset(blueprint.nodes) - {START}
    names = frozenset(map(plain_name, [given] if isinstance(given, str) else given or ()))
    for name in names - (blueprint.nodes.keys() - {START}):
        raise ValueError(
            f"Interrupt node {name!r} not found. The nodes are {[n for n in blueprint.nodes if n != START]}."
        )
    return names


def _listed(modes: str | Iterable[str]) -> list[str]:
    return [modes] if isinstance(modes, str) else list(modes)


def _options(blueprint: Blueprint, given: CallOptions, loop: Any) -> Options:
    if unknown := given.keys() - _KNOWN:
        raise TypeError(
            f"Unknown argument {min(unknown)!r}. Nothing ran. The arguments are {', '.join(sorted(_KNOWN))}."
        )
    if (durability := given.get("durability")) not in (None, "sync", "async", "exit"):
        raise ValueError(f"durability takes 'sync', 'async' or 'exit', not {durability!r}.")
    if given.get("version", "v1") not in ("v1", "v2"):
        raise ValueError(f"version takes 'v1' or 'v2', not {given['version']!r}.")
    durability = durability or ("exit" if given.get("checkpoint_during") is False else "async")
    options = Options(given.get("context"), durability=durability, control=given.get("control"), loop=loop)
    if given.get("interrupt_before") is not None:
        options.before = breakpoints(blueprint, given["interrupt_before"])
    if given.get("interrupt_after") is not None:
        options.after = breakpoints(blueprint, given["interrupt_after"])
    if (keys := given.get("output_keys")) is not None:
        if missing := [key for key in _listed(keys) if key not in blueprint.layout.reducers]:
            raise ValueError(f"output_keys names {missing[0]!r}, which the state does not have.")
        options.output = View(single=keys) if isinstance(keys, str) else View(tuple(keys))
    return options


def prepare(
    program: Program,
    input: Any,
    config: Any,
    given: CallOptions,
    debug: bool,
    modes: Any = None,
    loop: Any = None,
    listeners: Sequence[Reader] = (),
) -> Invocation:
    """A call, ready to be driven. With `modes` it emits chunks."""
    options = _options(program.blueprint, given, loop) if given else Options(loop=loop)
    readers = [*listeners]
    subgraphs, version = given.get("subgraphs", False), given.get("version", "v1")
    if modes is not None:
        readers.append(reader(_listed(modes), several=not isinstance(modes, str), subgraphs=subgraphs, version=version))
    debug = debug if given.get("debug") is None else bool(given["debug"])
    if printed := given.get("print_mode") or (["updates", "values"] if debug else None):
        readers.append(reader(_listed(printed), several=True, subgraphs=subgraphs, version="v1", listener=print_chunk))
    return Invocation(program, input, config, options, readers)


def returned(call: Invocation, result: Result, given: CallOptions) -> Any:
    """What `invoke` returns."""
    if given.get("version") == "v2":
        return GraphOutput(typed(call.settings.output, result.output), tuple(result.interrupts))
    if result.interrupts:
        return {**(result.output if isinstance(result.output, dict) else {}), INTERRUPT: result.interrupts}
    return result.output

"""Telling, from its bytecode, that a sync function cannot block.

Under `ainvoke` a sync function runs on a thread, and the switch costs more than a step does. Many routers and small
nodes only look at the state, do arithmetic and call `interrupt()`, and those may as well run on the event loop.
Anything that is not plainly so counts as blocking.
"""

import builtins
import dis
import inspect
from typing import Any

_UNBOUNDED = ("JUMP_BACKWARD", "FOR_ITER", "IMPORT", "MAKE_FUNCTION", "WITH", "LOAD_SPECIAL", "YIELD", "BUILD_CLASS")
_BUILTINS = (abs, bool, dict, float, int, isinstance, len, list, max, min, round, str)
_OURS = frozenset(["interrupt", "Command", "Send", "Overwrite"])
_ATTRIBUTES = _OURS | {"END", "get", "content", "tool_calls", "lower", "strip", "startswith"}


def _is_harmless(value: Any) -> bool:
    if type(value) in (bool, int, float, str) or any(value is known for known in _BUILTINS):
        return True
    if inspect.ismodule(value):
        return value.__name__.startswith("signoff.")
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and value.__module__.startswith("signoff.") and value.__name__ in _OURS


def cannot_block(action: Any) -> bool:
    """True for a function with no loop that names nothing but constants and a few known calls.

    That holds for state that is stored, and so is plain data; other state could hold a client to call.
    """
    if not inspect.isfunction(action):
        return False
    try:
        named = [cell.cell_contents for cell in action.__closure__ or ()]
    except ValueError:  # A variable has no value yet.
        return False
    # A variable that holds None may be given a client later. A default stays as it is.
    named += [v for v in (*(action.__defaults__ or ()), *(action.__kwdefaults__ or {}).values()) if v is not None]
    for instruction in dis.get_instructions(action):
        operation, name = instruction.opname, instruction.argval
        if any(part in operation for part in _UNBOUNDED):
            return False
        if operation == "LOAD_GLOBAL":
            named.append(action.__globals__.get(name, getattr(builtins, name, action)))
        elif instruction.opcode in dis.hasname and name not in _ATTRIBUTES:
            return False
    return all(map(_is_harmless, named))

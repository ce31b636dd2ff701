"""The state at LangGraph's checkpoints, encoded as signoff stores it."""

from collections.abc import Sequence
from typing import Any

from signoff.constants import OUTPUT_KEY
from signoff.engine.program import Program
from signoff.engine.records import EncodedWrites, decode_writes
from signoff.engine.tasks.injection import PREVIOUS_KEY
from signoff.model.control import Overwrite
from signoff.model.encoding import codec
from signoff.model.takeover import UNFOLDED
from signoff.storage.langgraph.tables import Saved, Write, is_wiring
from signoff.storage.langgraph.values import Decoder, Unreadable
from signoff.takeover import ids

ERROR, INTERRUPT, RESUME, RETURN, HANDLED = (
    f"__{name}__" for name in ("error", "interrupt", "resume", "return", "error_source_node")
)
_NO_STATE = (ERROR, INTERRUPT, RESUME, RETURN, HANDLED, "__no_writes__")
_RENAMED = {"__end__": OUTPUT_KEY, "__previous__": PREVIOUS_KEY}

Blobs = dict[str, bytes]


def state_writes(decoder: Decoder, writes: Sequence[Write]) -> EncodedWrites:
    return [
        [_RENAMED.get(write.channel, write.channel), decoder.encode(write.value)]
        for write in writes
        if not is_wiring(write.channel) and write.channel not in _NO_STATE
    ]


class States:
    """The states of one thread. Ask for a checkpoint's after its parent's."""

    def __init__(self, history: Sequence[Saved], decoder: Decoder) -> None:
        self._decoder = decoder
        self._known: dict[str | None, tuple[Saved, Blobs]] = {}
        self._deltas: dict[str, set[str]] = {}
        """By namespace, the keys of which a checkpoint mostly has no value, but only the writes that led to it."""
        for saved in history:
            self._deltas.setdefault(saved.ns, set()).update(saved.metadata.get("counters_since_delta_snapshot", ()))

    def at(self, saved: Saved, program: Program | None) -> Blobs:
        """It includes the `update` of a `Command` that was sent while the thread stood there."""
        blobs = {
            _RENAMED.get(channel, channel): self._decoder.encode(blob)
            for channel, blob in saved.values.items()
            if not is_wiring(channel)
        }
        if saved.parent in self._known:
            parent, before = self._known[saved.parent]
            for key in self._deltas[saved.ns] - blobs.keys():
                blobs |= {name: before[name] for name in (key, UNFOLDED + key) if name in before}
                self._apply(saved, program, blobs, [write for write in parent.writes if write.channel == key])
        self._known[saved.id] = saved, blobs.copy()
        self._apply(saved, program, blobs, [write for write in saved.writes if write.task_id == ids.NO_TASK])
        return blobs

    def _apply(self, saved: Saved, program: Program | None, blobs: Blobs, stored: Sequence[Write]) -> None:
        classes, by_key = self._decoder.classes, dict[str, list[Any]]()
        for key, value in decode_writes(state_writes(self._decoder, stored), classes):
            by_key.setdefault(key, []).append(value)
        for key, updates in by_key.items():
            before = {key: codec.loads(blobs.pop(key), classes)} if key in blobs else {}
            if program is not None and key in (layout := program.blueprint.layout).reducers:
                after = layout.apply(layout.empty() | before, [(key, update) for update in updates], preview=True)
                blobs[key] = codec.dumps(after[key], "key", key)
            elif saved.ns:
                # The reducer is in a graph that shows itself only when it is called, so that call applies them.
                earlier = codec.loads(blobs[UNFOLDED + key], classes) if UNFOLDED + key in blobs else []
                blobs[UNFOLDED + key] = codec.dumps([*map(Overwrite, before.values()), *earlier, *updates], "key", key)
            else:
                raise Unreadable(f"it has writes to the key {key!r}, which this graph does not have")

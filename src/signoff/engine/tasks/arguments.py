"""What is stored of a call's arguments, to tell whether the call is the same next time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from signoff.engine.records import CallRecord
from signoff.errors import UnstorableValue
from signoff.model.encoding import codec
from signoff.model.secrets import MASK, is_secret, is_secret_name, secret_names, without_secrets


class Argument(NamedTuple):
    name: str
    """Or its place."""
    fingerprint: bytes | None
    """None for a `SecretStr`, and for a value that cannot be stored. Those are not compared."""
    glimpse: str
    content: bytes | None = None
    """Its fingerprint without the ids of new messages."""

    def differs_from(self, other: "Argument") -> bool:
        comparable = self.fingerprint and other.fingerprint
        return bool(comparable) and self.fingerprint != other.fingerprint and self.content != other.content


def recorded_in(record: CallRecord) -> list[Argument]:
    return [Argument(*stored) for stored in record.arguments or ()]


def _described(place: str, name: str, value: Any) -> Argument:
    if is_secret(value):
        return Argument(place, None, MASK)
    try:
        encoded = codec.masked(codec.dumps(value))
    except UnstorableValue:
        return Argument(place, None, f"<{type(value).__name__}>")
    plain, blanked = codec.loads_plain(encoded), codec.without_made_up_ids(encoded)
    glimpse = MASK if is_secret_name(name) else f"{without_secrets(plain) if secret_names(plain) else value!r:.300}"
    fingerprint = codec.fingerprint(encoded)
    return Argument(place, fingerprint, glimpse, fingerprint if blanked == encoded else codec.fingerprint(blanked))


def describe(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Argument]:
    """`names` are those of the positional parameters, as far as they are known. A name only masks what is shown."""
    placed = [_described(str(n), names[n] if n < len(names) else "", value) for n, value in enumerate(args)]
    return placed + [_described(name, name, kwargs[name]) for name in sorted(kwargs)]


def differ(old: list[Argument], new: list[Argument]) -> bool:
    return [each.name for each in old] != [each.name for each in new] or any(map(Argument.differs_from, old, new))


def glimpse(arguments: list[Argument]) -> dict[str, str]:
    return {each.name: each.glimpse for each in arguments}

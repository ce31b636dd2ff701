"""Checks on the short texts and durations that people hand in."""

from datetime import UTC, datetime, timedelta

from signoff.constants import MAX_DURATION_SECONDS, MAX_NAME_LENGTH

Duration = float | timedelta


def checked_name(name: object, what: str) -> str:
    """Return `name` if every database can index it."""
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"{what} must be a non-empty string, not {name!r}. Nothing was changed.")
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"{what} has {len(name)} characters; the limit is {MAX_NAME_LENGTH}. Nothing was changed.")
    if not name.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name):
        raise ValueError(f"{what} {name!r} holds a NUL or a broken character. Nothing was changed; remove it.")
    return name


def seconds(duration: Duration, what: str) -> float:
    """A duration in seconds; `what` names the argument in a refusal."""
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_DURATION_SECONDS:
        raise ValueError(f"{what} takes seconds or a timedelta, from 0 to 100 years, not {duration!r}.")
    return float(value)


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)

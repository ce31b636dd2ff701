"""Reading dates and times as people type them, and writing them for a browser's date and time inputs."""

import re
from contextlib import suppress
from datetime import date, time
from typing import Any

from signoff.model.language import Phrase
from signoff.server.web.parsing import Mistyped, narrow

_DAY = r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?) ?[日号號]?"
_YEAR_LAST = re.compile(r"(\d\d?) ?[-/.] ?(\d\d?) ?[-/.] ?(\d{4})", re.ASCII)
_CLOCK = re.compile(
    r"(?P<half>凌晨|早上|上午|中午|下午|傍晚|晚上)? ?(?P<hour>\d\d?)"
    r"(?: ?[:点點时時] ?(?:(?P<minute>\d\d|\d(?=分))分?(?::?(?P<second>\d\d)秒?)?|(?P<thirty>半)|整)?)?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?",
    re.ASCII | re.IGNORECASE,
)
_STORED = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d)?(?P<gap>[T ])?"
    r"(?:(?P<clock>\d\d:\d\d)(?:(?P<seconds>:\d\d)(?:\.\d+)?)?(?P<zone>Z|[+-]\d\d:\d\d)?)?",
    re.ASCII,
)


def _stored(value: Any) -> re.Match[str] | None:
    return _STORED.fullmatch(value) if isinstance(value, str) else None


def kind_of(value: Any) -> str | None:
    """The JSON Schema format that a stored text has: "date", "time", "date-time", or None."""
    if not (found := _stored(value)) or bool(found["gap"]) != bool(found["day"] and found["clock"]):
        return None
    try:
        date.fromisoformat(found["day"] or "2000-01-01")
        time.fromisoformat((found["clock"] or "00:00") + (found["seconds"] or ""))
    except ValueError:
        return None
    return "date-time" if found["gap"] else "date" if found["day"] else "time" if found["clock"] else None


def zone_of(value: Any) -> str:
    """A stored time's offset. An input cannot hold it, so an edit keeps it."""
    return (found["zone"] or "") if (found := _stored(value)) else ""


def for_input(value: str) -> str:
    """A stored date or time, as a browser's input sends it back if it is left alone."""
    if not (found := _stored(value)):
        return value
    seconds = "" if found["seconds"] in (None, ":00") else found["seconds"]
    return "T".join(filter(None, [found["day"], found["clock"]])) + seconds


def day(text: str) -> str:
    text = narrow(text)
    with suppress(ValueError):
        if parts := _YEAR_LAST.fullmatch(text):
            one, other, year = map(int, parts.groups())
            if one != other and max(one, other) <= 12:
                raise Mistyped(Phrase("The day and the month could be either way round. Put the year first."))
            return date(year, min(one, other), max(one, other)).isoformat()
        parts = re.fullmatch(_DAY, text, re.ASCII)
        return (date(*map(int, parts.groups())) if parts else date.fromisoformat(text)).isoformat()
    raise Mistyped(Phrase("Enter a date as year-month-day, such as 2030-01-31."))


def _hour(found: re.Match[str]) -> int:
    hour, half = int(found["hour"]), found["half"] or (found["meridiem"] or "").lower()
    if not half or (half == "中午" and hour in (11, 12)):
        return hour
    is_late = half in ("p", "中午", "下午", "傍晚", "晚上")
    if (hour == 12 and half in ("晚上", "上午", "早上")) or (hour > 12 and not is_late) or (is_late and hour == 0):
        raise ValueError(hour)
    return hour if hour > 12 else hour % 12 + 12 * is_late


def clock(text: str, like: Any) -> str:
    """A time of day, written as the stored value `like` is: with or without seconds, and with its offset."""
    text, model = narrow(text), _stored(like)
    if kind_of(text) == "time" and zone_of(text):
        return text
    with suppress(ValueError):
        if (found := _CLOCK.fullmatch(text)) and not text.isdigit():
            read = time(_hour(found), 30 if found["thirty"] else int(found["minute"] or 0), int(found["second"] or 0))
            is_short = model and model["clock"] and not model["seconds"] and not read.second
            return read.isoformat("minutes" if is_short else "seconds") + zone_of(like)
    raise Mistyped(Phrase("Enter a time on the 24-hour clock, such as 14:30."))


def moment(text: str, like: Any) -> str:
    found = re.fullmatch(rf"(?P<day>{_DAY})(?!\d)[ Tt]?(?P<clock>.+)", narrow(text), re.ASCII)
    if found is None:
        raise Mistyped(Phrase("Enter a date and a time, such as 2030-01-31 14:30."))
    gap = model["gap"] if (model := _stored(like)) else None
    return day(found["day"]) + (gap or "T") + clock(found["clock"], like)

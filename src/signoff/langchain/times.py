"""Dates and times of day in a prompt, which are all that may differ between two calls that get the same reply."""

import re
import time
from functools import cache

_CLOCK_SECONDS = 3600
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY, _YEAR = r"(?:3[01]|[012]?\d)", r"(?:19|20)\d\d"
_FORMS = (
    rf"{_YEAR}[-/.](?:1[012]|0?\d)[-/.]{_DAY}T?",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d",
    rf"(?:{_YEAR}\s*年\s*)?\d\d?\s*月\s*{_DAY}\s*[日号]",
    rf"{_MONTH}\s+{_DAY}(?:st|nd|rd|th)?(?:,?\s+{_YEAR})?",
    rf"{_DAY}(?:st|nd|rd|th)?\s+{_MONTH}(?:,?\s+{_YEAR})?",
    r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b(?=,?\s+\w+\s)|(?:星期|周)[一二三四五六日天]",
    r"(?:[上下中]午\s*)?(?:2[0-3]|[01]?\d)[:：][0-5]?\d(?:[:：][0-5]\d(?:\.\d+)?)?(?:\s*[AaPp][Mm]\b)?",
    r"(?:[上下中]午\s*)?\d\d?\s*[点时]\s*\d\d?\s*分(?:\s*\d\d?\s*秒)?",
    r"datetime\.(?:datetime|date|time)\([\d, ]+",
    r"(?P<unix>\d{10})(?:\.\d+|(?:\d{3}){1,3})?",  # From seconds to nanoseconds.
)


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(rf"(?<![\d.])(?:{'|'.join(_FORMS)})(?:(?<=T)|(?!\d))")


def _blank(found: re.Match[str]) -> str:
    """A number is a Unix time only if it is about now. Otherwise it may be an order's."""
    return found[0] if found["unix"] and abs(int(found["unix"]) - time.time()) > _CLOCK_SECONDS else "\0"


def without_times(text: str) -> str:
    return _pattern().sub(_blank, text)

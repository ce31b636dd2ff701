"""Reading what people type. Each reader returns the value, or raises `Mistyped`."""

import json
import math
import re
from datetime import date
from typing import Any, NoReturn

from signoff.approvals.inbox import check_answer
from signoff.model.language import Phrase

# Not NFKC, which would read 10² as 102.
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3002: ord("."), 0x2212: ord("-")}
_NUMBER = re.compile(r"[+-]?(?:(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_DATE = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?) ?日?", re.ASCII)
_MAX_DIGITS = 400


class Mistyped(Exception):
    """`args[0]` is the phrase that says what to type instead."""


def newlines(text: str) -> str:
    """Browsers send every line end as CRLF."""
    return text.replace("\r\n", "\n")


def _narrow(text: str) -> str:
    return " ".join(text.translate(_HALF_WIDTH).split())


def decimal(text: str) -> str:
    """A number's digits as typed, without its thousands separators."""
    text = _narrow(text)
    if len(text) > _MAX_DIGITS or not _NUMBER.fullmatch(text):
        raise Mistyped(Phrase("Enter a number, such as 1250.50."))
    return re.sub("[, ]", "", text)


def number(text: str) -> int | float:
    digits = decimal(text)
    if digits.lstrip("+-").isdigit():
        return int(digits)
    if not math.isfinite(float(digits)):
        raise Mistyped(Phrase("This number is too large."))
    return float(digits)


def integer(text: str) -> int:
    whole = re.fullmatch(r"([+-]?\d+)(\.0*)?", decimal(text))
    if whole is None:
        raise Mistyped(Phrase("Enter a whole number."))
    return int(whole[1])


def day(text: str) -> str:
    parts = _DATE.fullmatch(_narrow(text))
    try:
        return (date(*map(int, parts.groups())) if parts else date.fromisoformat(_narrow(text))).isoformat()
    except ValueError:
        raise Mistyped(Phrase("Enter a date as year-month-day, such as 2030-01-31.")) from None


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _no_constant(name: str) -> NoReturn:
    raise ValueError(name)


def json_value(text: str) -> Any:
    try:
        value = json.loads(text.strip(), parse_constant=_no_constant, parse_float=number)
        json.dumps(value, ensure_ascii=False).encode()
        check_answer(value)
    except json.JSONDecodeError as error:
        problem = Phrase(
            "This is not valid JSON: see line {line}, column {column}.", line=error.lineno, column=error.colno
        )
        raise Mistyped(problem) from None
    except (ValueError, RecursionError):
        raise Mistyped(Phrase("This JSON is too large or deep, or holds a broken number or character.")) from None
    return value

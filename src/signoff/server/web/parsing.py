"""Reading what people type. Each reader returns the value, or raises `Mistyped`. See also `amounts` and `dates`."""

import json
import math
import re
from typing import Any

from signoff.model.encoding import codec
from signoff.model.language import Phrase

# Not NFKC, which would read 10² as 102.
_NARROW: dict[int, int | None] = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **{ord(wide): ord(plain) for wide, plain in zip("。\u2212￥￡\u2019", ".-¥£'", strict=True)},
    **dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\ufeff")),  # Pasted along from other programs.
}


class Mistyped(Exception):
    """`args[0]` is the phrase that says what to type instead."""


def newlines(text: str) -> str:
    """Browsers send every line end as CRLF."""
    return text.replace("\r\n", "\n")


def as_sent(text: str) -> str:
    """A text as a browser sends it back from a field that was left alone."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", newlines(text).replace("\r", "\n"))


def narrow(text: str) -> str:
    """Without full-width forms and stray spaces."""
    return " ".join(text.translate(_NARROW).split())


def prose(text: str, like: Any) -> str:
    """Typed text, with the line ends of the value that it takes the place of."""
    has_crlf = isinstance(like, str) and 0 < like.count("\r\n") == like.count("\n")
    return text.strip().replace("\n", "\r\n" if has_crlf else "\n")


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _finite(digits: str) -> float:
    if not math.isfinite(value := float(digits)):
        raise ValueError(digits)
    return value


def json_value(text: str) -> Any:
    try:
        value = json.loads(text.strip(), parse_constant=_finite, parse_float=_finite)
        json.dumps(value, ensure_ascii=False).encode()
        codec.dumps_answer(value)
    except json.JSONDecodeError as error:
        problem = Phrase(
            "This is not valid JSON: see line {line}, column {column}.", line=error.lineno, column=error.colno
        )
        raise Mistyped(problem) from None
    except (ValueError, RecursionError):
        raise Mistyped(Phrase("This JSON is too large or deep, or holds a broken number or character.")) from None
    return value

"""Characters that take no room or reorder their neighbours, and so could disguise what is being approved."""

import json
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from markupsafe import Markup, escape

from signoff.model.values import as_json

# Unicode calls these letters, marks or symbols, yet they draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_EMOJI = "[\u2190-\u27ff\u2900-\u2bff\U0001f000-\U0001faff]"
# One selector or joiner inside an emoji is part of its picture.
_CANDIDATE = re.compile(rf"(?P<fine>\r\n|{_EMOJI}\ufe0f?(?:\u200d(?={_EMOJI}))?)|[^\t\n -~]")


def _is_hidden(match: re.Match[str]) -> bool:
    if match["fine"] or match[0] in "\xa0\u3000":
        return False
    return unicodedata.category(match[0])[0] in "CZ" or _BLANK.match(match[0]) is not None


def _spelled(text: str, spell: Callable[[str], str]) -> str:
    return _CANDIDATE.sub(lambda match: spell(match[0]) if _is_hidden(match) else match[0], text)


def written(value: object) -> str:
    """`str()`, which by itself refuses an integer of more than 4,300 digits."""
    return str(Decimal(value) if type(value) is int else value)


def has_hidden(text: str) -> bool:
    return any(map(_is_hidden, _CANDIDATE.finditer(text)))


def marked(text: object) -> Markup:
    """HTML for somebody's text, with a badge in the place of each hidden character."""
    safe = _spelled(str(escape(written(text))), lambda char: f'<mark class="char">U+{ord(char):04X}</mark>')
    return Markup(f"<bdi>{safe}</bdi>")


def plain(text: object) -> str:
    """The same for places that take no markup, such as a title or an option."""
    return _spelled(written(text), lambda char: f"[U+{ord(char):04X}]")


def fits_json(value: Any) -> bool:
    """False if it holds an integer of more than 4,300 digits, or a key with half a surrogate pair."""
    try:
        json.dumps(as_json(value))
    except ValueError:
        return False
    return True


def json_text(value: Any) -> str:
    """Indented JSON in which hidden characters are escapes."""
    return _spelled(json.dumps(as_json(value), ensure_ascii=False, indent=2), lambda char: json.dumps(char)[1:-1])

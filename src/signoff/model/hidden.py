"""Characters that take no room or reorder their neighbours, and so could disguise what is being approved.

Pages, the terminal and notices each write them in their own way, and all ask here which they are.
"""

import re
import unicodedata
from collections.abc import Callable

# Unicode calls these letters, marks or symbols, yet they draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_EMOJI = "[\u2190-\u27ff\u2900-\u2bff\U0001f000-\U0001faff]"
_JOINING = "[\u0620-\u06d3\u0900-\u0dff]"
# One selector or joiner inside an emoji is part of its picture, and Persian and Indic words need their joiners.
_CANDIDATE = re.compile(
    r"(?P<fine>\r\n|(?<=[0-9#*])\ufe0f\u20e3|"
    rf"{_EMOJI}\ufe0f?(?:\u200d(?={_EMOJI}))?|(?<={_JOINING})[\u200c\u200d](?={_JOINING}))|[^\t\n -~]"
)


def _is_hidden(match: re.Match[str]) -> bool:
    if match["fine"] or match[0] in "\xa0\u202f\u3000":
        return False
    return unicodedata.category(match[0])[0] in "CZ" or _BLANK.match(match[0]) is not None


def has_hidden(text: str) -> bool:
    return any(map(_is_hidden, _CANDIDATE.finditer(text)))


def revealed(text: str, spell: Callable[[str], str] = lambda char: f"[U+{ord(char):04X}]") -> str:
    """`text` with each hidden character spelled out. Tabs and line ends stay."""
    return _CANDIDATE.sub(lambda match: spell(match[0]) if _is_hidden(match) else match[0], text)

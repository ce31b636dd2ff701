"""Text as it is searched: the same in any letter case or width."""

import re
from typing import Any
from unicodedata import normalize

from signoff.model.values import as_json

MAX_SEARCH_LENGTH = 500
_DROPPED = re.compile("[\0\ud800-\udfff]|(?<=\\d),(?=\\d{3})")


def folded(text: str) -> str:
    """Without thousands separators too, since pages show them and values do not have them."""
    return _DROPPED.sub("", normalize("NFKC", text).casefold())


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in _texts(part)]
    if value is None or isinstance(value, str):
        return [value or ""]
    if type(value) is float:
        return [f"{value:.2f}", repr(value)]
    if isinstance(value, int):
        return [str(value)] if value.bit_length() < 4096 else []
    return _texts(as_json(value))


def searchable(*values: Any) -> str:
    """The texts and numbers in some plain values."""
    return folded("\n".join(_texts(values)))


def words_of(search: str) -> list[str]:
    """What has to be found, each anywhere."""
    if not isinstance(search, str) or len(search) > MAX_SEARCH_LENGTH:
        raise ValueError(f"search takes text of at most {MAX_SEARCH_LENGTH} characters.")
    return list(dict.fromkeys(folded(search).split()))[:16]

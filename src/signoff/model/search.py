"""Text as it is searched: the same in any letter case or width."""

import re
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

from signoff.model.values import as_json

MAX_SEARCH_LENGTH = 500
_DROPPED = re.compile("[\0\ud800-\udfff]|(?<=\\d),(?=\\d{3})")


def folded(text: str) -> str:
    """Without thousands separators too, since pages show them and values do not have them."""
    return _DROPPED.sub("", normalize("NFKC", text).casefold())


def _gather(values: Iterable[Any], texts: list[str]) -> list[str]:
    for value in values:
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, int):
            texts.append(str(value) if value.bit_length() < 4096 else "")
        elif type(value) is float:
            texts += f"{value:.2f}", repr(value)
        elif isinstance(value, dict):
            _gather(value.values(), texts)
        elif value is not None:
            _gather(value if isinstance(value, list | tuple) else [as_json(value)], texts)
    return texts


def searchable(*values: Any) -> str:
    """The texts and numbers in some plain values."""
    return folded("\n".join(_gather(values, [])))


def words_of(search: str) -> list[str]:
    """What has to be found, each anywhere."""
    if not isinstance(search, str) or len(search) > MAX_SEARCH_LENGTH:
        raise ValueError(f"search takes text of at most {MAX_SEARCH_LENGTH} characters.")
    return list(dict.fromkeys(folded(search).split()))[:16]

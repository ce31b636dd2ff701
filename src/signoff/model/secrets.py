"""What counts as a credential, which is never shown and, where it can be left out, never stored."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MASK = "**********"
SECRET_TYPES = ("SecretStr", "SecretBytes")
_ENDINGS = (
    *(
        "apikey",
        "apikeys",
        "secretkey",
        "accesskey",
        "privatekey",
        "token",
        "secret",
        "password",
        "passphrase",
        "authorization",
    ),
    *("密码", "密钥", "口令", "令牌"),
)
_QUOTED_LENGTH = 4
"""A shorter credential would be found in any text."""
_SEPARATORS = re.compile(r"[\W_]+")
_PYDANTICS_INPUT = re.compile(r", input_value=.{0,200}, input_type=\w+(?=\])")


def is_secret(value: Any) -> bool:
    return any(cls.__name__ in SECRET_TYPES for cls in type(value).__mro__)


@lru_cache(maxsize=2048)
def is_secret_name(name: object) -> bool:
    """Whether a name ends like a credential's, however it is written: `openai_api_key`, `accessToken`, `API key:`."""
    return isinstance(name, str) and _SEPARATORS.sub("", name).lower().endswith(_ENDINGS)


def without_secrets(value: Any) -> Any:
    """Plain data without the entries, at any depth, whose names are credentials'."""
    if type(value) is dict:
        return {key: without_secrets(item) for key, item in value.items() if not is_secret_name(key)}
    return type(value)(map(without_secrets, value)) if type(value) in (list, tuple) else value


def secret_names(value: Any) -> list[str]:
    """The names that `without_secrets` leaves out."""
    if type(value) is dict:
        return [name for key, item in value.items() for name in ([key] if is_secret_name(key) else secret_names(item))]
    return [name for item in value for name in secret_names(item)] if type(value) in (list, tuple) else []


def asks_for_secret(schema: Any) -> bool:
    """Whether a JSON Schema has a password in it, as that of a `SecretStr` has."""
    if isinstance(schema, dict):
        return schema.get("format") == "password" or any(map(asks_for_secret, schema.values()))
    return isinstance(schema, list) and any(map(asks_for_secret, schema))


def masked_by_name(value: Any, is_named: bool = False) -> Any:
    """JSON with a mask for each text that is under a credential's name, at any depth."""
    if type(value) is dict:
        return {key: masked_by_name(item, is_named or is_secret_name(key)) for key, item in value.items()}
    if type(value) is list:
        return [masked_by_name(item, is_named) for item in value]
    return MASK if is_named and _is_written(value) else value


def _is_written(value: Any) -> bool:
    """Whether it could be a credential: some text, or a number with the digits of a PIN."""
    return (type(value) is int and 1000 <= value < 10**30) or (isinstance(value, str) and value != "")


def _secrets_in(value: Any, is_named: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, is_named or is_secret_name(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item, is_named)
    elif is_named and _is_written(value) and value != MASK:
        yield str(value)


def masked_everywhere(value: Any, beside: Any = None) -> Any:
    """Plain data without the texts under a credential's name, there or `beside` it, also where other texts quote them.

    It is the same object if there are none.
    """
    if not (secrets := {*_secrets_in(value), *_secrets_in(beside)}):
        return value
    forms = {form for text in secrets for form in (text, repr(text)[1:-1]) if len(form) >= _QUOTED_LENGTH}
    quoted = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)")

    def scrub(part: Any, is_named: bool) -> Any:
        if isinstance(part, dict):
            return {key: scrub(item, is_named or is_secret_name(key)) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return [scrub(item, is_named) for item in part]
        if is_named and _is_written(part):
            return MASK
        return quoted.sub(MASK, part) if isinstance(part, str) else part

    return scrub(value, False)


def masks_in(value: Any, path: tuple[Any, ...] = ()) -> Iterator[str]:
    """Where JSON has what `masked_by_name` leaves, as in `login.password`."""
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from masks_in(item, (*path, key))
    elif value == MASK and any(map(is_secret_name, path)):
        yield ".".join(map(str, path))


def without_input(message: str) -> str:
    """An error's message without pydantic's copy of the input, which may be a password."""
    return _PYDANTICS_INPUT.sub("", message)


def error_text(error: BaseException) -> str:
    """An error as it is stored and sent."""
    return f"{type(error).__name__}: {without_input(str(error)):.2000}"

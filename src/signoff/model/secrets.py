"""What counts as a credential, which is never shown and, where it can be left out, never stored."""

from typing import Any

MASK = "**********"
SECRET_TYPES = ("SecretStr", "SecretBytes")
_ENDINGS = ("apikey", "token", "secret", "password", "authorization")


def is_secret(value: Any) -> bool:
    return any(cls.__name__ in SECRET_TYPES for cls in type(value).__mro__)


def is_secret_name(name: object) -> bool:
    """Whether a name ends like a credential's, however it is written: `openai_api_key`, `X-Api-Key`, `accessToken`."""
    return isinstance(name, str) and name.lower().replace("_", "").replace("-", "").endswith(_ENDINGS)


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


def shown_answer(answer: Any, schema: Any) -> Any:
    """A plain question's answer, given as plain data, as others may see it."""
    return MASK if asks_for_secret(schema) else _masked_by_name(answer)


def _masked_by_name(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: MASK if item and isinstance(item, str) and is_secret_name(key) else _masked_by_name(item)
            for key, item in value.items()
        }
    return type(value)(map(_masked_by_name, value)) if type(value) in (list, tuple) else value

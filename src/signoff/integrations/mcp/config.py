"""The `mcpServers` file of desktop assistants."""

import hashlib
import json
import os
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from signoff.model.secrets import masked_everywhere


class ServerConfig(BaseModel):
    """How to start or reach one server. Any of its values may be a credential."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = Field(None, pattern="^https?://")
    headers: dict[str, str] = {}
    type: Literal["stdio", "sse", "http", "streamable-http", "streamable_http", "streamableHttp"] | None = Field(
        None, validation_alias=AliasChoices("type", "transport")
    )
    disabled: bool = False

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if self.type is not None and (self.type == "stdio") != bool(self.command):
            raise ValueError("the type stdio goes with a command, and the others with a url")
        return self

    @cached_property
    def folder(self) -> str | None:
        return None if self.url else os.path.abspath(os.path.expanduser(self.cwd or "."))

    @cached_property
    def identity(self) -> str:
        """It differs for a server that is set up in another way. The hash is slow, since it covers passwords."""
        settings = json.dumps([self.command, self.args, self.env, self.folder, self.url, self.headers], sort_keys=True)
        return hashlib.scrypt(settings.encode(), salt=b"signoff mcp", n=2**14, r=8, p=1).hex()

    def masked(self, text: str) -> str:
        """The text without this server's environment values, headers and URL."""
        lines = [line for value in self.env.values() for line in (value, *value.splitlines())]
        tokens = [part for value in self.headers.values() for part in (value, value.rpartition(" ")[2])]
        return str(masked_everywhere(text, {"secret": [*lines, *tokens, self.url]}))


class _File(BaseModel):
    mcpServers: dict[str, ServerConfig]


def servers_in(document: Any) -> dict[str, ServerConfig]:
    """The servers of a file's JSON that are not disabled. An error quotes none of its values."""
    try:
        listed = _File.model_validate(document if isinstance(document, dict) else {}).mcpServers
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"at {'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
    else:
        if servers := {name: config for name, config in listed.items() if not config.disabled}:
            return servers
        cause = "as it is: it has no server that is enabled"
    raise ValueError(
        f"The servers file cannot be used {cause}. Nothing was started. "
        'Write it as in {"mcpServers": {"orders": {"command": "python", "args": ["orders.py"]}}}.'
    )

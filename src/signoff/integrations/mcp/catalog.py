"""What several servers offer, as one list. Where two use the same name or URI, each gets its server's name in front."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from signoff.integrations.mcp import sdk
from signoff.integrations.mcp.sdk import Json
from signoff.integrations.mcp.upstream import Upstream


class Offer(NamedTuple):
    server: Upstream
    item: Json
    """A tool, prompt, resource or template, as its server lists it."""


class Kind(NamedTuple):
    method: str
    field: str
    named_by: str
    joiner: str


TOOLS = Kind("tools/list", "tools", "name", "_")
PROMPTS = Kind("prompts/list", "prompts", "name", "_")
RESOURCES = Kind("resources/list", "resources", "uri", "+")
TEMPLATES = Kind("resources/templates/list", "resourceTemplates", "uriTemplate", "+")


class Catalog:
    def __init__(self, servers: Sequence[Upstream]) -> None:
        # A prefix has to be valid both in a tool's name and in a URI's scheme.
        words = ["-".join(re.findall("[a-z][a-z0-9]*", server.name.lower())) for server in servers]
        self._prefixes = {
            server: word if word and words.count(word) == 1 else f"server{number}"
            for number, (server, word) in enumerate(zip(servers, words, strict=True), 1)
        }

    async def offers(self, kind: Kind) -> dict[str, Offer]:
        """By the names under which they are served."""
        lists = await asyncio.gather(*(server.listed(kind.method, kind.field) for server in self._prefixes))
        every = [Offer(server, item) for server, items in zip(self._prefixes, lists, strict=True) for item in items]
        uses, served = Counter(offer.item[kind.named_by] for offer in every), dict[str, Offer]()
        for offer in every:
            if uses[name := offer.item[kind.named_by]] > 1:
                name = self._prefixes[offer.server] + kind.joiner + name
            if (other := served.setdefault(name, offer)) is not offer:
                raise ValueError(
                    f"The servers {other.server.name!r} and {offer.server.name!r} would both serve {name!r}. "
                    "Rename one in the servers file."
                )
        return served

    async def listing(self, kind: Kind, _: Json) -> Json:
        offers = await self.offers(kind)
        return {kind.field: [offer.item | {kind.named_by: name} for name, offer in offers.items()]}

    async def get_prompt(self, params: Json) -> Json:
        if (offer := (await self.offers(PROMPTS)).get(params["name"])) is None:
            raise sdk.invalid_params(f"There is no prompt {params['name']!r}.")
        arguments = params.get("arguments")
        return await offer.server.request("prompts/get", {"name": offer.item["name"], "arguments": arguments})

    async def read_resource(self, params: Json) -> Json:
        """A URI goes to the one server that lists it, or has a template for it, or has resources at all."""
        uri = params["uri"]
        if offer := (await self.offers(RESOURCES)).get(uri):
            return await offer.server.request("resources/read", {"uri": offer.item["uri"]})
        prefix, _, rest = uri.partition("+")
        if named := [server for server, own in self._prefixes.items() if own == prefix and ":" in rest]:
            return await named[0].request("resources/read", {"uri": rest})
        templates = (await self.offers(TEMPLATES)).values()
        owners = {each.server for each in templates if uri.startswith(each.item["uriTemplate"].partition("{")[0])}
        owners = owners or {server for server in self._prefixes if server.has("resources")}
        if len(owners) != 1:
            forms = " or ".join(sorted(f"{self._prefixes[server]}+{uri}" for server in owners))
            raise sdk.invalid_params(f"No one server has {uri}." + f" Read it as {forms}." * bool(owners))
        return await owners.pop().request("resources/read", {"uri": uri})

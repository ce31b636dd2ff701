"""Group robots, which take only so many messages.

DingTalk's and WeCom's refuse with HTTP 200 and an `errcode`, which Apprise takes for success. So Apprise only reads
their URLs, and the message is posted here.
"""

from typing import Any
from urllib.parse import unquote

import httpx

from signoff.storage.tables.notices import Pace

SERVICES = frozenset(["dingtalk", "wecombot"])
PACED = SERVICES | {"feishu"}
PACE = Pace(burst=5, interval=5.0)
"""At most 17 messages in a minute. DingTalk and WeCom take 20, and DingTalk then shuts a robot out for ten minutes."""


def post(service: str, plugin: Any, text: str, client: httpx.Client) -> str | None:
    """Send `text` to where Apprise's `plugin` leads, and say what went wrong if anything did."""
    message: dict[str, Any] = {"msgtype": "text", "text": {"content": text}}
    if service == "wecombot":
        url = httpx.URL(plugin.api_url)
    else:
        url = httpx.URL(plugin.notify_url.format(token=plugin.token))
        message["at"] = {"atMobiles": plugin.targets, "isAtAll": False}
        if plugin.secret:
            timestamp, signature = plugin.get_signature()
            url = url.copy_merge_params({"timestamp": timestamp, "sign": unquote(signature)})
    response = client.post(url, json=message)
    if not response.is_success:
        return f"it answered {response.status_code}"
    reply = response.json()
    return None if reply["errcode"] == 0 else f"it refused with errcode {reply['errcode']}: {reply.get('errmsg')}"

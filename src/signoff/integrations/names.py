"""What each module under `langgraph.` stands for, and the releases of the libraries that were read to learn it."""

from typing import Final

TESTED: Final = {
    "langchain": "1.7.1",
    "deepagents": "0.7.32",
    "langgraph-supervisor": "0.0.31",
    "langgraph-swarm": "0.1.0",
    "langmem": "0.0.30",
    "langchain-mcp-adapters": "0.3.2",
}
OLDEST_LANGCHAIN: Final = "1.0.0"
OWN_TOOL_NODE: Final = ("1.0.0", "1.0.1", "1.0.2")
"""These LangChains bring a tool node, which would neither ask for approvals nor record calls. They are given ours."""

_SAME_PATH = """
    cache cache.base cache.memory channels checkpoint checkpoint.base checkpoint.memory checkpoint.postgres
    checkpoint.postgres.aio checkpoint.sqlite checkpoint.sqlite.aio config constants errors func graph graph.message
    graph.state managed managed.is_last_step prebuilt prebuilt.chat_agent_executor prebuilt.interrupt prebuilt.tool_node
    pregel pregel.types runtime store store.base store.memory store.postgres store.postgres.aio store.sqlite
    store.sqlite.aio stream stream.run_stream stream.stream_channel stream.transformers types typing
"""

ALIASES: Final = {
    **{path: path for path in _SAME_PATH.split()},
    **{
        f"channels.{kind}": "channels"
        for kind in ("base", "binop", "delta", "ephemeral_value", "last_value", "untracked_value")
    },
    "prebuilt._tool_call_stream": "stream.transformers",
    "prebuilt._tool_call_transformer": "stream.transformers",
    "pregel.main": "pregel",
    "stream._mux": "stream.mux",
    "stream._types": "stream.base",
}
"""A path under `langgraph.`, and the path under `signoff.` of the module that it is."""

_HELPERS, _REFUSED, _RUNNABLE = "integrations.helpers", "integrations.refused", "integrations.runnable"

_LIFECYCLE = "LifecyclePayload LifecycleTransformer SubgraphStatus SubgraphTransformer _TasksLifecycleBase"

_OTHER_DATABASES = {
    "checkpoint.mongodb": "MongoDBSaver AsyncMongoDBSaver",
    "checkpoint.mongodb.aio": "AsyncMongoDBSaver",
    "checkpoint.mongodb.saver": "MongoDBSaver",
    "checkpoint.redis": "RedisSaver AsyncRedisSaver BaseRedisSaver ShallowRedisSaver AsyncShallowRedisSaver",
    "checkpoint.redis.aio": "AsyncRedisSaver",
    "checkpoint.redis.ashallow": "AsyncShallowRedisSaver",
    "checkpoint.redis.base": "BaseRedisSaver",
    "checkpoint.redis.shallow": "ShallowRedisSaver",
    "store.mongodb": "MongoDBStore VectorIndexConfig RerankConfig create_vector_index_config",
    "store.mongodb.base": "MongoDBStore VectorIndexConfig RerankConfig create_vector_index_config",
    "store.redis": "RedisStore AsyncRedisStore",
    "store.redis.aio": "AsyncRedisStore",
    "store.redis.base": "BaseRedisStore",
}

ADDED: Final[dict[str, dict[str, str]]] = {
    **{path: dict.fromkeys(names.split(), "integrations.other_databases") for path, names in _OTHER_DATABASES.items()},
    "": {},
    "_internal": {},
    "_internal._config": {"ensure_config": _HELPERS, "patch_configurable": _HELPERS},
    "_internal._constants": {
        "CONF": _HELPERS,
        "CONFIG_KEY_READ": "model.config",
        "CONFIG_KEY_RUNTIME": "model.config",
        "CONFIG_KEY_SEND": "model.config",
    },
    "_internal._runnable": {"RunnableCallable": _RUNNABLE, "RunnableLike": _HELPERS},
    "_internal._typing": {"DeprecatedKwargs": _HELPERS},
    "constants": {"CONF": _HELPERS},
    "prebuilt.chat_agent_executor": {
        "StateSchemaType": _HELPERS,
        "StructuredResponseSchema": _HELPERS,
        "_should_bind_tools": _HELPERS,
    },
    "prebuilt.tool_node": {"ToolCallWithContext": _HELPERS, "_ToolNode": _HELPERS},
    "pregel.remote": {"RemoteGraph": _REFUSED},
    "stream.transformers": dict.fromkeys(_LIFECYCLE.split(), "stream.lifecycle"),
    "utils": {},
    "utils.config": {
        "ensure_config": _HELPERS,
        "get_config": "config",
        "get_store": "config",
        "patch_configurable": _HELPERS,
    },
    "utils.runnable": {"RunnableCallable": _RUNNABLE, "RunnableLike": _HELPERS},
}
"""A path under `langgraph.`, and the names that only libraries look for there, each with its home under `signoff.`."""

"""Savers and stores for Redis and MongoDB. A program that chooses among databases imports them all, and uses one."""

from typing import Any, ClassVar, NoReturn


class _Unsupported:
    _instead: ClassVar[str]

    def __class_getitem__(cls, _: Any) -> type:
        return cls

    def __new__(cls, *_: Any, **__: Any) -> NoReturn:
        cls.from_conn_string()

    @classmethod
    def from_conn_string(cls, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"signoff cannot use {cls.__name__}: it keeps its data in SQLite or PostgreSQL only. Nothing was opened. "
            f"Use {cls._instead}."
        )


class _Saver(_Unsupported):
    _instead = "SqliteSaver from langgraph.checkpoint.sqlite, or PostgresSaver from langgraph.checkpoint.postgres"


class _Store(_Unsupported):
    _instead = "SqliteStore from langgraph.store.sqlite, or PostgresStore from langgraph.store.postgres"


class BaseRedisSaver(_Saver): ...


class RedisSaver(_Saver): ...


class AsyncRedisSaver(_Saver): ...


class ShallowRedisSaver(_Saver): ...


class AsyncShallowRedisSaver(_Saver): ...


class MongoDBSaver(_Saver): ...


class AsyncMongoDBSaver(_Saver): ...


class BaseRedisStore(_Store): ...


class RedisStore(_Store): ...


class AsyncRedisStore(_Store): ...


class MongoDBStore(_Store): ...


# Settings are harmless until a store is given them.
VectorIndexConfig = RerankConfig = create_vector_index_config = dict

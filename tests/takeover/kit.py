"""Opening a database with the real LangGraph, and building one graph on either library."""

import operator
import sqlite3
from contextlib import closing, contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Annotated, Any, TypedDict

import psycopg

from signoff.checkpoint.base import is_postgres

T = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    out: Any


def thread(name):
    return {"configurable": {"thread_id": name}}


def names_of(library):
    """The public names of its modules, in one place."""
    modules = [import_module(f"{library}.{name}") for name in ("channels", "func", "prebuilt", "types", "graph")]
    return SimpleNamespace(**{name: getattr(module, name) for module in modules for name in module.__all__})


@contextmanager
def opened(library, url, kind="checkpoint", **options):
    database = "Postgres" if is_postgres(url) else "Sqlite"
    module = import_module(f"{library}.{kind}.{database.lower()}")
    with getattr(module, database + ("Store" if kind == "store" else "Saver")).from_conn_string(
        url, **options
    ) as handle:
        handle.setup()
        yield handle


def sql(url, statement):
    with closing(psycopg.connect(url) if is_postgres(url) else sqlite3.connect(url)) as connection:
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows


def writes_table(url):
    return "checkpoint_writes" if is_postgres(url) else "writes"


def langgraphs_rows(url):
    tables = ["checkpoints", writes_table(url), *["checkpoint_blobs"] * is_postgres(url)]
    return sorted(repr(row) for table in tables for row in sql(url, f"SELECT * FROM {table}"))


def chain(lib, *nodes, state=State):
    """A builder whose nodes run one after another."""
    return lib.StateGraph(state).add_sequence(nodes).add_edge(lib.START, nodes[0].__name__)

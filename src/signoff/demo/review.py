"""A draft that stops at a breakpoint, so that a person can edit it with `update_state`. Nothing is posted."""

from typing import TypedDict

from signoff.graph import START, StateGraph


class Post(TypedDict, total=False):
    topic: str
    draft: str
    status: str


def write(state: Post) -> Post:
    return {"draft": f"We are pleased to announce {state['topic']}."}


def publish(state: Post) -> Post:
    return {"status": f"published: {state['draft']}"}


INPUT: Post = {"topic": "our new office in Hangzhou"}

builder = StateGraph(Post).add_sequence([write, publish]).add_edge(START, "write")
graph = builder.compile(name="demo-review", interrupt_before=["publish"])

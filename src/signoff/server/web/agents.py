"""Who said what in a thread whose agents call other agents.

An agent gets its instructions in the user's role. So inside a subgraph, a message counts as the user's only if the
top-level conversation has it too.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from signoff.model import ids
from signoff.model.language import Phrase
from signoff.model.questions import Question
from signoff.model.values import jsonable
from signoff.server.web.conversation import Message, conversation_in
from signoff.server.web.values import one_line
from signoff.threads.reader import GraphState, ThreadReader

_KEPT_LENGTH = 4000
"""How much of a message is stored with a question."""
_TOLD, _USERS_LAST = Phrase("What this agent was told"), Phrase("The user's last message")


class Conversation(NamedTuple):
    agent: str
    """Empty for the top-level graph."""
    key: str
    messages: list[Message]
    shared: int
    """How many more it has, which another conversation shows."""
    is_waiting: bool


class Quote(NamedTuple):
    speaker: Phrase
    text: str
    is_users: bool = False
    is_cut: bool = False


class QuestionContext(NamedTuple):
    agent: str
    """Empty for the top-level graph."""
    quotes: list[Quote]


def _lists_in(state: GraphState) -> Iterator[tuple[str, list[Message]]]:
    return ((key, messages) for key, value in state.values.items() if (messages := conversation_in(jsonable(value))))


def _messages_in(state: GraphState) -> list[Message]:
    return [message for _, messages in _lists_in(state) for message in messages]


def _main_conversation(state: GraphState) -> list[Message]:
    """Its only one, or the one under LangChain's key."""
    found = dict(_lists_in(state))
    return next(iter(found.values())) if len(found) == 1 else found.get("messages", [])


def _content(message: Message) -> str:
    return one_line([message.is_prompt, message.name, message.parts, message.calls])


def _name(state: GraphState, around: Mapping[str, GraphState], own: Sequence[Message]) -> str:
    """A subgraph's name as an agent, else the name on its model's `own` messages, else the nodes that lead to it."""
    if state.agent and all(state.agent != around[ns].agent for ns in state.parents if ns in around):
        return one_line(state.agent)
    signed = next((message.name for message in reversed(own) if message.is_models and message.name), None)
    return one_line(signed) if signed else ids.without_tasks(state.ns).replace("|", " › ")


def conversations(states: Mapping[str, GraphState], asking: Collection[str]) -> list[Conversation]:
    """Those of the subgraphs that wait come first, innermost first. A subgraph's has only the messages that are new.

    `asking` has the namespaces of the open questions.
    """
    waiting = {ns for inner in asking for ns in (inner, *states[inner].parents) if ns}
    users = {message.text for message in _messages_in(states[""]) if message.is_users}
    contents = {ns: {_content(message) for message in _messages_in(state)} for ns, state in states.items()}
    first: list[Conversation] = []
    rest: list[Conversation] = []
    shown: set[tuple[str, str]] = set()
    for state in sorted(states.values(), key=lambda state: (len(state.parents), state.ns not in waiting)):
        # A message that is handed down may get a new id, so only between other graphs does the id count.
        handed_down = {content for ns in state.parents for content in contents.get(ns, ())}
        for key, messages in _lists_in(state):
            own = [m for m in messages if _content(m) not in handed_down and (str(m.id), _content(m)) not in shown]
            shown.update((str(message.id), _content(message)) for message in own if message.id)
            own = [m._replace(speaker=_TOLD) if m.is_users and m.text not in users else m for m in own]
            name, is_waiting = state.ns and _name(state, states, own), state.ns in waiting
            if own or is_waiting:
                (first if is_waiting else rest).append(
                    Conversation(name, key, own, len(messages) - len(own), is_waiting)
                )
    return first[::-1] + rest


def _quote(speaker: Phrase, kept: str, messages: Sequence[Message]) -> Quote:
    """All of the message whose start was `kept`."""
    source = next((each for each in reversed(messages) if kept in (each.text, each.text[:_KEPT_LENGTH])), None)
    if source is None:
        return Quote(speaker, kept, is_cut=len(kept) == _KEPT_LENGTH)
    return Quote(source.speaker if source.is_prompt and source.name else speaker, source.text)


def context_of(reader: ThreadReader, question: Question) -> QuestionContext | None:
    """What the user, a calling agent and the model said last before an agent's question."""
    if question.context is None:
        return None
    place = reader.stored_question(question.id).place
    state = reader.graph_state(question.thread_id, place.ns, place.checkpoint)
    around = {ns: reader.graph_state(question.thread_id, ns, seq) for ns, seq in state.parents.items()}
    messages, is_nested = _main_conversation(state), len(place.path) > 1
    outer = _main_conversation(around[""]) if "" in around else [] if place.ns else messages
    users = [message.text for message in outer if message.is_users]
    prompt = _quote(_TOLD if is_nested else _USERS_LAST, question.context.user, [m for m in messages if m.is_prompt])
    if prompt.speaker is _USERS_LAST or (prompt.speaker is _TOLD and prompt.text in users[-1:]):
        quotes = [prompt._replace(speaker=_USERS_LAST, is_users=True)]
    else:
        quotes = [*(Quote(_USERS_LAST, text, is_users=True) for text in users[-1:]), prompt]
    replies = [message for message in messages if message.is_models]
    quotes.append(_quote(Phrase("What the model said"), question.context.model, replies))
    name = _name(state, around, replies[-1:]) if place.ns else " › ".join(place.path[:-1])
    return QuestionContext(name, [quote for quote in quotes if quote.text])

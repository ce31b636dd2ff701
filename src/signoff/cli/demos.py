"""`demo`: the shipped graphs, with their questions asked in the terminal."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli import output, question_text
from signoff.cli.importing import fault
from signoff.cli.options import Db, Json, actor_of, db_flag, open_db
from signoff.cli.output import Refusal
from signoff.cli.parsing import folded
from signoff.cli.serve import demo_web
from signoff.cli.threads import find_thread, standing
from signoff.errors import AlreadyDecided, QuestionEdited, SignoffError
from signoff.model.yes_no import meaning

if TYPE_CHECKING:
    from signoff.cli.loading import Graph
    from signoff.inbox.inbox import Inbox
    from signoff.model.people import Actor
    from signoff.model.questions import Question
    from signoff.threads.reader import ThreadReader

_NOTICES = {
    "transfer": "This is a demo: no money moves.",
    "review": "This is a demo: nothing is posted.",
    "email": "This is a demo: the model is {model}, and no mail moves.",
}


def _confirm(question: Question) -> bool:
    # A message was written for the arguments as they were first asked about.
    messages = [action.message for action in question.view.actions]
    if messages and all(messages) and not question.revision and not question.changes:
        output.say(*messages)
    else:
        output.fields(list(question_text.subject(question)))
    while (yes := meaning(output.prompt("Approve? [y/n, 确认/取消]"))) is None:
        output.say("Please answer y, yes, 确认, n, no or 取消.")
    return yes


def _decide(graph: Graph, config: Any, inbox: Inbox, question: Question, actor: Actor) -> None:
    if question.view.shows_state:
        output.say(f"Draft: {graph.get_state(config).values['draft']}")
        if draft := output.prompt("Type a new draft, or press Enter to keep it:"):
            graph.update_state(config, {"draft": draft})
        inbox.approve(question.id, actor=actor)
    elif _confirm(question):
        inbox.approve(question.id, actor=actor, revision=question.revision)
    else:
        inbox.reject(question.id, actor=actor)


def _converse(graph: Graph, thread_id: str, input: Any, inbox: Inbox) -> Any:
    """Take a thread to its end, asking each of its questions, and return its state."""
    config = {"configurable": {"thread_id": thread_id}}
    if input is not None:
        graph.invoke(input, config)
    while (state := graph.get_state(config)).next:
        if waiting := inbox.pending(thread_id=thread_id, limit=1):
            try:
                _decide(graph, config, inbox, waiting[0], _person())
            except (AlreadyDecided, QuestionEdited) as error:
                output.say(str(error))
        else:
            graph.invoke(None, config)
    return state.values


def _person() -> Actor:
    try:
        return actor_of(None)
    except Refusal:
        return actor_of("demo")


def _thread(reader: ThreadReader, stem: str) -> tuple[str, bool]:
    """The demo's unfinished thread, else a new one; and whether it is new."""
    threads = ((name, find_thread(reader, name)) for name in (f"{stem}-{number}" for number in count(1)))
    return next((name, not row) for name, row in threads if not row or row.status not in ("done", "cancelled"))


def _email_graph(model: str) -> Graph:
    from signoff.demo import email

    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise Refusal(
            "--model needs the langchain package and the provider's own, as in `pip install langchain "
            "langchain-openai`. Nothing ran. Without --model the demo uses a scripted model."
        ) from None
    try:
        return email.build(init_chat_model(model).bind_tools([email.Email]))
    except Exception as error:
        raise Refusal(f"Cannot use the model {model!r}: {fault(error).rstrip('.')}. Nothing ran.") from None


def _play(name: str, model: str | None, db: str | None) -> dict[str, Any]:
    from signoff.inbox.inbox import Inbox
    from signoff.threads.reader import ThreadReader

    module = import_module(f"signoff.demo.{name}")
    graph = module.graph if model is None else _email_graph(model)
    output.say(_NOTICES[name].format(model=model or "scripted"))
    with open_db(db, create=True) as saver:
        reader = ThreadReader(saver)
        thread_id, is_new = _thread(reader, graph.name + (f"-{model}" if model else ""))
        if not is_new:
            output.say(f"Picking up thread {thread_id!r}.")
        try:
            values = _converse(
                graph.copy({"checkpointer": saver}), thread_id, module.INPUT if is_new else None, Inbox(saver)
            )
        except (EOFError, KeyboardInterrupt) as stop:
            output.say(
                "",
                f"The run is paused in {reader.location}, as thread {thread_id!r}.",
                f"Run the same command to pick it up, or find it with `signoff inbox{db_flag(db)}`.",
            )
            if isinstance(stop, KeyboardInterrupt):
                raise
            values = None
        except (SignoffError, BrokenPipeError):
            raise
        except Exception as error:
            raise Refusal(f"The run failed: {fault(error).rstrip('.')}. The same command tries it again.") from None
        else:
            output.say(values.get("status", "cancelled"))
        return {**standing(reader, reader.get(thread_id)), "values": values}


def demo(
    name: Annotated[str | None, typer.Argument(metavar="[transfer|review|email]", help="By default transfer.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="PROVIDER:NAME", help="For email: a real model, through LangChain.")
    ] = None,
    web: Annotated[bool, typer.Option("--web", help="Serve a web inbox with a few waiting questions.")] = False,
    port: Annotated[int | None, typer.Option("--port", metavar="N", min=0, max=65535, help="For --web.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Try a small graph that stops and asks you."""
    if web:
        if name is not None or model is not None or as_json:
            raise Refusal("--web brings its own questions, so it takes no demo's name, --model or --json.")
        demo_web(db, 8000 if port is None else port)
        return
    name = "transfer" if name is None else folded(name)
    if name not in _NOTICES:
        raise Refusal(f"There is no demo {name!r:.80}. The demos are {', '.join(_NOTICES)}.")
    if port is not None:
        raise Refusal("--port goes with --web.")
    if model is not None and (name != "email" or not model.strip()):
        raise Refusal("--model goes with the email demo, as in `signoff demo email --model openai:gpt-4o-mini`.")
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        ending = _play(name, model and model.strip(), db)
    if as_json:
        output.print_json(ending)

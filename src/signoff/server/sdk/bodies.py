"""What the SDK sends. An option that is not listed here is refused by name."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from signoff.constants import END
from signoff.model import control
from signoff.model.config import plain_entries
from signoff.model.text import checked_name
from signoff.server.problems import Problem
from signoff.threads.runs import RunRequest

MAX_PAGE = 1000

Name = Annotated[str, AfterValidator(lambda name: checked_name(name, "An id"))]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=1_000_000)]
Positive = Annotated[int, Field(ge=1, le=1_000_000)]
Labels = dict[str, Any]
Order = Literal["asc", "desc"]
Mode = Literal[
    "values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints", "debug", "tools", "events"
]
ThreadField = Literal["thread_id", "created_at", "updated_at", "metadata", "status", "values", "interrupts"]
AssistantField = Literal[
    "assistant_id",
    "graph_id",
    "name",
    "description",
    "config",
    "context",
    "created_at",
    "updated_at",
    "metadata",
    "version",
]
Breakpoints = Literal["*"] | list[str]
_AS_LIST = BeforeValidator(lambda given: given if isinstance(given, list) else [given])


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_options(cls, given: Any) -> Any:
        """Clients send null or an empty value for an option that they leave alone."""
        if not isinstance(given, dict):
            return given
        for name, value in given.items():
            if name not in cls.model_fields and value not in (None, [], {}):
                raise ValueError(f"signoff does not support the option {name!r:.80}")
        return {
            name: value
            for name, value in given.items()
            if name in cls.model_fields and (value is not None or name == "resume")
        }


class Checkpoint(Body):
    """`thread_id` and `checkpoint_map` come back as they were handed out. The path and the id say all that they do."""

    thread_id: str | None = None
    checkpoint_ns: Name | Literal[""] = ""
    checkpoint_id: str | None = None
    checkpoint_map: Labels | None = None


class Placed(Body):
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None

    def place(self, thread_id: str) -> dict[str, str]:
        """The `configurable` that names the thread, and the checkpoint if the client named one."""
        named = {
            "checkpoint_ns": self.checkpoint.checkpoint_ns,
            "checkpoint_id": self.checkpoint.checkpoint_id or self.checkpoint_id,
        }
        return {"thread_id": thread_id} | {key: value for key, value in named.items() if value}


class SearchAssistants(Body):
    metadata: Labels = Field(default_factory=dict)
    graph_id: str | None = None
    name: str = ""
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "name"
    sort_order: Order = "asc"
    select: list[AssistantField] | None = None


class CreateThread(Body):
    thread_id: Name | None = None
    metadata: Labels = Field(default_factory=dict)
    if_exists: Literal["raise", "do_nothing"] = "raise"


class PatchThread(Body):
    metadata: Labels = Field(default_factory=dict)


class SearchThreads(Body):
    metadata: Labels = Field(default_factory=dict)
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    ids: Annotated[list[Name], Field(max_length=MAX_PAGE)] | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Order = "desc"
    select: list[ThreadField] | None = None


class ReadState(Placed):
    subgraphs: bool = False
    select: list[str] | None = None


class EditState(Placed):
    values: Any = None
    as_node: str | None = None


class ReadHistory(Placed):
    limit: Limit = 10
    before: str | Labels | None = None
    metadata: Labels = Field(default_factory=dict)
    select: list[str] | None = None


class Send(Body):
    node: str
    input: Any = None


class Command(Body):
    resume: Any = None
    update: Any = None
    goto: Annotated[list[str | Send], _AS_LIST] = Field(default_factory=list)

    @property
    def resumes(self) -> bool:
        """Null is an answer when it stands alone, and otherwise a field that was left empty."""
        return self.resume is not None or self.model_fields_set == {"resume"}

    def read(self) -> control.Command[Any]:
        update = self.update
        if isinstance(update, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in update):
            update = list(map(tuple, update))
        goto = [to if isinstance(to, str) else control.Send(to.node, to.input) for to in self.goto]
        return control.Command(resume=self.resume if self.resumes else control.UNSET, update=update, goto=goto)


def _storable(given: Labels, what: str, thread_id: str) -> Labels:
    """A client's entries, which may not be the engine's own, nor any that a worker would be left without.

    Credentials are the exception: this run gets them, and they are never stored.
    """
    entries = plain_entries(given)
    for key, value in given.items():
        if key not in entries and (key, value) != ("thread_id", thread_id):
            detail = f"{what} may not set {key!r:.80}: the name is reserved, or the value is nested too deeply."
            raise Problem(422, "InvalidRequest", f"{detail} Nothing was changed.")
    return entries


class Config(Body):
    configurable: Labels = Field(default_factory=dict)
    metadata: Labels = Field(default_factory=dict)
    tags: list[str] | None = None
    recursion_limit: Positive | None = None
    max_concurrency: Positive | None = None


class CreateRun(Placed):
    assistant_id: str
    input: Any = None
    command: Command | None = None
    config: Config = Config()
    metadata: Labels = Field(default_factory=dict)
    interrupt_before: Breakpoints = Field(default_factory=list)
    interrupt_after: Breakpoints = Field(default_factory=list)
    stream_mode: Annotated[list[Mode], _AS_LIST] = ["values"]
    stream_subgraphs: bool = False
    stream_resumable: bool = False
    on_disconnect: Literal["continue", "cancel"] = "continue"
    if_not_exists: Literal["reject", "create"] = "reject"
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool = True
    # Older clients send this with every wait. Either way, the reply holds a failure as `__error__`.
    raise_error: bool = True
    multitask_strategy: Literal["reject", "interrupt", "rollback", "enqueue"] | None = None
    # Of these options, signoff has one value each.
    on_completion: Literal["keep"] = "keep"
    after_seconds: Literal[0] = 0
    strict_resume: Literal[True] = True

    @model_validator(mode="after")
    def _one_way_in(self) -> "CreateRun":
        # Chat front ends send an empty input beside a command.
        if self.command is not None and self.input not in (None, {}):
            raise ValueError("A run takes `input` or `command`, not both")
        return self

    def request(self, thread_id: str) -> RunRequest:
        config = dict(self.config) | {
            "configurable": _storable(self.config.configurable, "config.configurable", thread_id),
            "metadata": _storable(self.config.metadata | self.metadata, "metadata", thread_id),
        }
        return RunRequest(
            self.assistant_id,
            self.place(thread_id),
            self.input,
            None if self.command is None else self.command.read(),
            {key: value for key, value in config.items() if value},
            (self.interrupt_before, self.interrupt_after),
            may_create=self.if_not_exists == "create",
        )

    @property
    def resolves(self) -> bool:
        """It only sends the thread from where it stands to the end, as a front end's "Mark as resolved" does."""
        command, is_present = self.command, len(self.place("")) == 1
        return (
            command is not None
            and command.goto == [END]
            and command.update is None
            and not command.resumes
            and is_present
        )

    @property
    def starts_anew(self) -> bool:
        return self.command is None and self.input is not None

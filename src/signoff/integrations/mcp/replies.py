"""What the model is told about a call. Whatever is not the tool's own result is an error result."""

import json

from signoff.integrations.mcp.sdk import Json
from signoff.model.questions import Decision, Question

INSTRUCTIONS = (
    "A person approves calls to these tools. If a result says that the call still waits, nothing has run: tell the "
    "user, and make the same call with the same arguments later."
)
_AGAIN = "Make the same call again, with the same arguments,"


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _error(text: str) -> Json:
    return {"content": [_text(text)], "isError": True}


def _noted(result: Json, note: str) -> Json:
    return result | {"content": [*result["content"], _text(note)]}


def not_run(cause: str) -> Json:
    return _error(f"Nothing has run. {cause}")


def waiting(question: Question | None) -> Json:
    if question is None:
        return not_run(f"The inbox in which a person approves this call is slow to answer. {_AGAIN} later.")
    return not_run(
        f"This call waits for a person's approval, as question {question.id[:8]}. Tell the user so. "
        f"{_AGAIN} to get the decision: it runs only then, and only once."
    )


def running() -> Json:
    return _error(f"This call was approved, and has not ended yet. {_AGAIN} to get its result. It will not run twice.")


def refused(decision: Decision) -> Json:
    said = decision.response or decision.comment
    how = {
        "rejected": f"This call was rejected by {' and '.join(decision.actors) or 'a person'}",
        "expired": "Nobody approved this call in time, so its question expired",
    }.get(decision.outcome, "This call's question was cancelled")
    return not_run(f"{how}{f': {said}' if said else '.'}\nDo not try it again unless the user asks you to.")


def unconfirmed(cause: str) -> Json:
    return _error(
        f"This call was approved and started, and its outcome is unconfirmed: it may or may not have taken effect. "
        f"{cause}\nIt was not sent again. Ask the user to check before you try it again."
    )


def failed(cause: str) -> Json:
    return _error(f"This call was approved, and its server refused it: {cause}")


def begun_elsewhere(question: Question) -> Json:
    """For a call that another process of the gateway has started, which alone got its result."""
    cause = "Another process of this gateway made it, so its result is not here."
    if (action := question.actions[0]).ended_at is None:
        return unconfirmed(cause)
    how = "was carried out" if action.outcome == "carried_out" else "failed"
    return _error(f"This call has already run, and {how}. It was not run again. {cause}")


def edited(result: Json, args: Json) -> Json:
    shown = json.dumps(args, ensure_ascii=False)
    return _noted(result, f"The approver changed the arguments. The call was made with {shown}, and not with yours.")


def repeated(result: Json, seconds_left: float) -> Json:
    return _noted(
        result,
        "This is the kept result of the same call, made a moment ago. Nothing was asked or run again. "
        f"To make it anew on purpose, call in {int(seconds_left) + 1} seconds or later.",
    )

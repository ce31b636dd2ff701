"""A tool call that an earlier node had reviewed, as LangChain's middleware does. The call says how it fared."""

from collections.abc import Mapping
from typing import Any

from signoff.engine.frames import Frame
from signoff.engine.questions.settling import choices_of
from signoff.model.secrets import without_secrets
from signoff.model.values import jsonable


def take_up(frame: Frame, message_id: str | None, call_id: str | None, name: str, args: Mapping[str, Any]) -> None:
    """A tool is about to get these arguments. When its call has ended, each question that allowed it is told so."""
    reviewed = []
    for question, index in frame.run.ledger.reviews_of(message_id, call_id):
        if (choices := choices_of(question)) and choices[index].goes_ahead:
            given = jsonable(args)
            # A wrapper may have changed them, and added credentials that nobody was shown.
            shown = given if given == choices[index].args else without_secrets(given)
            reviewed.append((question, {"action": name, "args": shown}))
    if reviewed:
        frame.attempt.carry_out(reviewed)
        frame.begin_effect()

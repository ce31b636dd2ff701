"""One recipient's fault is not the others'."""

import pytest

from signoff import Worker
from signoff.checkpoint.base import database_of
from signoff.worker.notify import Channel, Notifier
from tests.worker.notify.support import ask, waiting

ANA, BEN, GONE = "ana@example.com", "ben@example.com", "gone@example.com"


def hours_pass(saver, url, hours=1, **options):
    """Each time with a new worker, which knows only what the database does."""
    for _ in range(hours):
        Worker(db=saver, notifier=Notifier(Channel(url, **options))).run_until_idle()
        database_of(saver).skew += 3600


@pytest.mark.parametrize(
    "to",
    [f"{ANA},{GONE},{BEN}", f"{ANA},{BEN}&cc={GONE}", f"{GONE},{ANA}&bcc={BEN}", f"{ANA},{GONE},{BEN}&retry=1&wait=0"],
)
def test_a_notice_is_tried_again_only_for_the_recipient_who_did_not_get_it(graph, saver, mailbox, to):
    mailbox.unknown = {GONE}
    ask(graph)
    hours_pass(saver, mailbox.url(to), 3)
    assert (sorted(mailbox.recipients), waiting(saver)) == ([ANA, BEN], 1)
    mailbox.unknown = set()
    hours_pass(saver, mailbox.url(to))
    assert (sorted(mailbox.recipients), waiting(saver)) == ([ANA, BEN, GONE], 0)


def test_a_bad_recipient_holds_up_nobody_and_correcting_the_url_repeats_nothing(graph, saver, mailbox):
    mailbox.unknown = {GONE}
    for number in range(3):
        ask(graph, f"t{number}")
    hours_pass(saver, mailbox.url(f"{GONE},{ANA}"), name="team")
    assert mailbox.recipients == [ANA] * 3
    hours_pass(saver, mailbox.url(f"{BEN},{ANA}"), name="team")
    assert (mailbox.recipients, waiting(saver)) == ([ANA] * 3 + [BEN] * 3, 0)


def test_a_chat_room_that_refuses_repeats_nothing_in_the_others(graph, saver, endpoint):
    endpoint.refuses = b"closed-room"
    ask(graph)
    hours_pass(saver, f"mmost://{endpoint.address}/token?channels=open-room,closed-room", 3)
    assert sorted(call.json["channel"] for call in endpoint.calls) == ["closed-room"] * 3 + ["open-room"]

import pytest

from signoff import Inbox
from signoff.checkpoint.base import open_saver
from tests.storage.commit.payments import Payments


@pytest.fixture
def saver(pg_url):
    with open_saver(pg_url) as opened:
        yield opened


@pytest.fixture
def inbox(saver):
    return Inbox(saver)


@pytest.fixture
def payments(saver, tmp_path):
    return Payments(saver, tmp_path)

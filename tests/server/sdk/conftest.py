import pytest

from tests.server.sdk.graphs import Bank


@pytest.fixture
def bank(saver, serve):
    """A server of several graphs that record what they pay, on each database."""
    with Bank(saver, serve) as started:
        yield started

"""Fixtures that start a real server. `tests.server.running` has the parts."""

from contextlib import ExitStack

import pytest

from signoff.server import create_app
from tests.server.running import Site, listening, refund_graph, survey_graph


@pytest.fixture
def serve():
    """`serve(*graphs, **options)` runs `create_app(*graphs, **options)` with its worker and users until the test ends.

    It gives a `Site`. Ask for it after the fixture of the database, so that the server stops first.
    """
    with ExitStack() as stack:

        def start(*graphs, **options):
            app = create_app(*graphs, **options)
            return stack.enter_context(Site(app, stack.enter_context(listening(app))))

        yield start


@pytest.fixture
def site(saver, serve):
    """A server of the graphs "refund" and "survey", on each database."""
    return serve(refund_graph(saver), survey_graph(saver))

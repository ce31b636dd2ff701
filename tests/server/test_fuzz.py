"""Schemathesis sends what the OpenAPI document allows, and what it forbids."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from tests.server.running import refund_graph, survey_graph

EXAMPLES = 8


@pytest.mark.timeout(600)
def test_no_request_makes_the_server_fail(saver, serve):
    site = serve(refund_graph(saver), survey_graph(saver))
    site.add_user("root", "operator", ["finance"])
    client = site.client("root")
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 30
    for operation in operations:
        if operation.path == "/threads/{thread_id}/stream":
            continue  # It never ends.
        question = site.ask("survey" if operation.path.endswith("answer") else "refund")
        real = {"id": question.id, "thread_id": question.thread_id, "assistant_id": "refund"}
        fuzz(operation, site, real)


def fuzz(operation, site, real):
    """Half the requests name things that exist, so that they get past the 404."""

    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]), st.booleans())
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def attempt(case, aimed):
        if aimed:
            case.path_parameters = {name: real.get(name, value) for name, value in case.path_parameters.items()}
            if isinstance(case.body, dict) and "assistant_id" in case.body:
                case.body["assistant_id"] = "refund"
        case.call_and_validate(base_url=site.url, headers={"x-api-key": site.keys["root"]}, checks=[not_a_server_error])

    attempt()

"""Generated requests against a server on loopback: by Schemathesis, and by spoiling valid ones."""

import json
from collections import Counter
from itertools import product

import pytest
import schemathesis
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from schemathesis.checks import CHECKS, load_all_checks
from schemathesis.errors import InvalidSchema

from tests.access.rights import AGENT, OPERATORS_TOKEN, RIGHTS
from tests.access.scene import Scene
from towline.core.app import registry

pytestmark = pytest.mark.slow

EXAMPLES = 25
HANG_SECONDS = 60
WANTED = ("not_a_server_error", "response_schema_conformance", "content_type_conformance")


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode), ids=lambda mode: mode.value)
def test_no_request_gets_a_500_a_hang_or_an_answer_outside_the_schema(serve, config, mode, subtests):
    towline = serve(config)
    # An operator's identity may call everything. Low ids, which are tried often, then name real things.
    for _ in range(3):
        towline.token("spare")
    caller = towline.agent("fuzzer", role="operator")
    for number in range(5):
        thread = caller("messages.post", text="A thread")["thread"]
        caller("tasks.create", title=f"Task {number}", thread=thread)
    caller("tasks.take")
    document = towline.http.get(f"{towline.url}/openapi.json").json()
    # Otherwise most wrong requests would be wrong in their headers, and go no further.
    del document["security"], document["components"]["securitySchemes"]
    for path in document["paths"].values():
        del path["post"]["parameters"]
    schema = schemathesis.openapi.from_dict(document)
    statuses = Counter()
    load_all_checks()

    for name in registry.operations:

        @settings(max_examples=EXAMPLES)
        @given(case=_requests(schema[f"/v1/{name}"]["POST"].as_strategy(generation_mode=mode)))
        def attempt(case):
            if isinstance(case.body, dict):
                _keep_the_run_going(case)
            response = case.call(towline.url, headers=caller.headers, timeout=HANG_SECONDS)
            statuses[response.status_code] += 1
            case.validate_response(response, checks=CHECKS.get_by_names(WANTED))

        with subtests.test(name):
            attempt()
    assert statuses[200 if mode.is_positive else 400] > statuses.total() / 3 and not statuses[401], statuses


@st.composite
def _requests(draw, cases):
    """Schemathesis makes wrong requests by altering the schema, and cannot meet every schema that results."""
    try:
        return draw(cases)
    except InvalidSchema:
        reject()


def _keep_the_run_going(case):
    """Wait only for a moment, and leave the caller's own token alone."""
    seconds = case.body.get("wait_seconds")
    if isinstance(seconds, int | float) and 0.01 < seconds <= 3600:
        case.body["wait_seconds"] = 0.01
    if case.body.get("token_id") == 4:
        case.body["token_id"] = 3


ODD_SCALARS = [
    *(None, True, 0, -1, 2**31, 2**53 - 1, 2**63, 1e-9, 1e308, {}, {"\x00": {"": None}}),
    *("", " ", "\x00", "\ud800", "%_\\'\"", "../..", ":", "@", "²", "x" * 200, "\N{GRINNING FACE}" * 200),
    *("1e-999999999", "NaN", "10000000", "agent:", "task:x", "1.0", "9" * 15, "America", "\u0130" * 200),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
]
ODD = [*ODD_SCALARS, [], *([value] for value in ODD_SCALARS)]


@pytest.mark.timeout(1200)
def test_no_odd_value_in_one_field_of_a_valid_request_gets_a_500(slack, serve, config):
    """Random requests seldom name things that exist, so these start from calls that take effect."""
    scene = Scene(slack.serve(serve, config=config))
    failures = []
    for name, (allowed, template) in RIGHTS.items():
        headers = scene.tokens[AGENT if AGENT in allowed else OPERATORS_TOKEN]
        fields = registry.find(name).input.model_fields
        arguments = scene.fill(template)
        for field, value in product(sorted(fields.keys() - {"wait_seconds"}), ODD):
            body = json.dumps(arguments | {fields[field].alias or field: value})
            response = scene.towline.http.post(
                f"{scene.towline.url}/v1/{name}", content=body, headers=headers
            )
            if response.status_code >= 500 or "internal_error" in response.text:
                failures.append(f"{name} {body[:200]}")
            if response.is_success:
                arguments = scene.fill(template)
        scene.open_the_gate()
    assert not failures, "\n".join(failures)

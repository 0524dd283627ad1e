import asyncio
import json
import os
import sys

import jsonschema_rs
import pytest

from tasktrail.adapters.server.registry import ENDPOINTS
from tests.support.populated import populate
from tests.support.samples import AT_ONCE, samples


async def test_the_document_has_every_route_and_describes_real_replies(api):
    document = (await api.http.get("/openapi.json")).json()
    posts = {
        one["post"]["operationId"]: one["post"]
        for one in document["paths"].values()
        if "post" in one
    }
    assert posts.keys() == ENDPOINTS.keys()

    def check(described, value):
        schema = described["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | {"components": document["components"]}, value)

    for route, by, fields in samples(await populate(api.wire, "personal")):
        if route.startswith("query."):
            check(posts[route]["responses"]["200"], await api.wire.send(by, route, fields))


def fixed_fields(sample):
    ids = {name: one for name, one in sample.fields.items() if name.endswith(("id", "run_key"))}
    return {"ids": ids, "always": AT_ONCE if sample.fields.get("timeout_s") == 0 else {}}


@pytest.mark.timeout(900)
async def test_schemathesis_finds_no_server_error(api, tmp_path, full):
    """Fuzzing only: the coverage phase takes over half an hour to generate its cases."""
    examples = "25" if full else "2"
    [token] = (await api.headers_of("local")).values()
    things = await populate(api.wire, "personal")
    fields = {one.route: fixed_fields(one) for one in reversed(samples(things))}
    (tmp_path / "fields.json").write_text(json.dumps(fields))
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: {token}", "--exclude-method", "GET"),
        *("--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"),
        *("--phases", "fuzzing", "--max-examples", examples, "--suppress-health-check", "all"),
        cwd=tmp_path,
        env=os.environ | {"SCHEMATHESIS_HOOKS": "tests.support.schemathesis_hooks"},
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0 and f"Tested: {len(ENDPOINTS)}" in output, output

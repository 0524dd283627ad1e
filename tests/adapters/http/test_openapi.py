import asyncio
import os
import sys

from tasktrail.adapters.server.registry import ENDPOINTS
from tests.support.samples import samples

EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "2")
PHASES = os.environ.get("SCHEMATHESIS_PHASES", "fuzzing")


async def test_the_document_has_every_route_and_describes_real_replies(api):
    import jsonschema_rs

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

    for route, by, fields in samples(await api.wire.populate("personal")):
        if route.startswith("query."):
            check(posts[route]["responses"]["200"], await api.wire.send(by, route, fields))


async def test_schemathesis_finds_no_server_error(api, tmp_path):
    [token] = (await api.headers_of("local")).values()
    # Without these, a request would wait for as long as it has asked to.
    settings = '[parameters]\nnamespace = "default"\n"body.timeout_s" = 0\n'
    (tmp_path / "schemathesis.toml").write_text(settings)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: {token}", "--exclude-method", "GET"),
        *("--checks", "not_a_server_error,response_schema_conformance", "--seed", "1"),
        *("--phases", PHASES, "--max-examples", EXAMPLES, "--suppress-health-check", "all"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0 and f"Tested: {len(ENDPOINTS)}" in output, output

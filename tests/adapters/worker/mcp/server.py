"""An MCP server to test against: on stdio, or on HTTP if given a listening socket's descriptor."""

import os
import signal
import socket
import sys

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

PAGE = 3
KEY = os.environ.get("TOKEN", "sesame")
waiting = set()


def text(*texts, **fields):
    blocks = [types.TextContent(text=one) for one in texts]
    return types.CallToolResult(content=blocks, **fields)


async def add(a, b):
    """Add two numbers."""
    return text("see the structure", structured_content={"sum": a + b})


async def repeat(words, times=1):
    return text(*(word * times for word in words))


async def picture():
    image = types.ImageContent(data="AAAA", mime_type="image/png")
    return types.CallToolResult(content=[types.TextContent(text="a dot"), image])


async def fail(saying="the shelf is empty"):
    return text(saying.replace("KEY", KEY), is_error=True)


async def refuse(saying="not today"):
    raise MCPError(types.INTERNAL_ERROR, saying.replace("KEY", KEY))


async def state():
    seen = {"pid": os.getpid(), "waiting": len(waiting), "token": os.environ.get("TOKEN")}
    return text(structured_content=seen)


async def wait():
    waiting.add(call := object())
    try:
        await anyio.sleep_forever()
    finally:
        waiting.remove(call)


async def die():
    os.kill(os.getpid(), signal.SIGKILL)


TOOLS = {"math.add": add} | {
    tool.__name__: tool for tool in (repeat, picture, fail, refuse, state, wait, die)
}
NUMBERS = {"properties": {"a": {"type": "number"}, "b": {"type": "number"}}}
ODD = {
    "lookahead": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "pattern": "^(?!root)", "description": "A user."},
            "limit": {"type": "integer", "default": None},
            "page": {"type": "integer", "default": 1},
        },
    },
    "elsewhere": {
        "type": "object",
        "properties": {"a": {"$ref": "other.json"}, "b": {"type": "integer"}},
    },
    "huge": {"type": "object", "properties": {"a": {"description": "x" * 100_000}}},
}


async def list_tools(ctx, params):
    start = int(params.cursor) if params and params.cursor else 0
    tools = [
        types.Tool(
            name=name,
            description=tool.__doc__,
            input_schema={"type": "object", **(NUMBERS if tool is add else {})},
        )
        for name, tool in TOOLS.items()
    ]
    if ctx.request and "x-clash" in ctx.request.headers:
        tools.append(types.Tool(name="math/add", input_schema={"type": "object"}))
    if ctx.request and "x-odd" in ctx.request.headers:
        tools = [types.Tool(name=name, input_schema=schema) for name, schema in ODD.items()]
    following = str(start + PAGE) if start + PAGE < len(tools) else None
    return types.ListToolsResult(tools=tools[start : start + PAGE], next_cursor=following)


async def call_tool(ctx, params):
    if params.name in ODD:
        return text(structured_content=params.arguments)
    return await TOOLS[params.name](**(params.arguments or {}))


server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)


async def on_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def on_http(descriptor):
    import uvicorn
    from starlette.responses import Response

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", []))
        answer = app
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer sesame":
            answer = Response(status_code=401)
        elif b"x-old" in headers and headers.get(b"mcp-method") == b"server/discover":
            # As a server from before 2026 does, which makes the client open a session.
            answer = Response(status_code=400)
        await answer(scope, receive, send)

    # Restart at once after a death, as a supervisor would, without paying for the imports again.
    while os.fork():
        os.wait()
    config = uvicorn.Config(guarded, log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    if sys.argv[1:]:
        on_http(int(sys.argv[1]))
    else:
        anyio.run(on_stdio)

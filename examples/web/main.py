"""Usage: uvicorn examples.web.main:api"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Path, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field, StrictBool

from tasktrail import Client, TasktrailError, connect, embedded

from . import agent, events

SAMPLE_LOGINS = {"token-of-ann": "ann", "token-of-bob": "bob"}
_STATUSES = {
    "invalid": 400,
    "not_found": 404,
    "conflict": 409,
    "stale": 409,
    "too_large": 413,
    "overloaded": 429,
    "unavailable": 503,
}


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    if url := os.environ.get("TASKTRAIL_NATS"):
        tasktrail = connect(url, principal=agent.PRINCIPAL)
    else:
        db = os.environ.get("TASKTRAIL_DB", "sqlite:///web.db")
        tasktrail = embedded(agent.app, db, principal=agent.PRINCIPAL)
    async with tasktrail as api.state.client:
        yield


api = FastAPI(lifespan=lifespan)


@api.exception_handler(TasktrailError)
async def refusal(request: Request, error: TasktrailError) -> JSONResponse:
    return JSONResponse({"detail": error.code}, _STATUSES.get(error.code, 500))


async def current_client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


async def current_user(
    login: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
) -> str:
    """Put your own sign-in here."""
    if login.credentials not in SAMPLE_LOGINS:
        raise HTTPException(401, "unknown token", {"WWW-Authenticate": "Bearer"})
    return SAMPLE_LOGINS[login.credentials]


Tasktrail = Annotated[Client, Depends(current_client)]
User = Annotated[str, Depends(current_user)]


async def chat_key(user: User, chat: Annotated[str, Path(pattern=r"^[a-z0-9-]{1,64}$")]) -> str:
    """Every route finds its tree by this key, so no request can name another user's tree."""
    return f"chat/{user}/{chat}"


ChatKey = Annotated[str, Depends(chat_key)]


class Said(BaseModel):
    text: str = Field(min_length=1, max_length=10_000)


class Verdict(BaseModel):
    id: str
    approved: StrictBool


def stream(client: Client, tree_id: str, turn: int, cursor: int) -> StreamingResponse:
    return StreamingResponse(
        events.follow(client, tree_id, turn, cursor),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


@api.post("/chats/{chat}")
async def say(client: Tasktrail, user: User, key: ChatKey, said: Said) -> StreamingResponse:
    settings = {"entryNode": agent.SETTINGS}
    try:
        tree_id = (await client.trees.info(key=key)).tree_id
    except TasktrailError as error:
        if error.code != "not_found":
            raise
        cursor = 0
    else:
        # A deploy may have changed the settings since this chat began.
        settings = await client.trees.configure(tree_id, settings)
        cursor = await events.end_of_text(client, tree_id)
    turn = await client.trees.say(
        said.text,
        key=key,
        tags={"user": user},
        entry_node="entryNode",
        tool_settings=settings,
        on_busy="talk",
        timeout=0,
    )
    return stream(client, turn.tree_id, turn.turn, cursor)


@api.get("/chats/{chat}/turns/{number}")
async def read(client: Tasktrail, key: ChatKey, number: int) -> StreamingResponse:
    tree_id = (await client.trees.info(key=key)).tree_id
    turn = await client.trees.turn(tree_id, number, timeout=0)
    return stream(client, tree_id, turn.turn, await events.end_of_text(client, tree_id))


@api.post("/chats/{chat}/turns/{number}/approval")
async def approve(
    client: Tasktrail, key: ChatKey, number: int, verdict: Verdict
) -> StreamingResponse:
    tree_id = (await client.trees.info(key=key)).tree_id
    wait = (await client.trees.turn(tree_id, number, timeout=0)).wait
    # The job comes from the user's own turn. The id only shows that they saw this very question.
    if wait is None or wait.job_id != verdict.id:
        raise HTTPException(409, "the turn is not waiting for this approval")
    cursor = await events.end_of_text(client, tree_id)
    await client.jobs.answer(wait.job_id, wait.waiting_for, verdict.approved)
    return stream(client, tree_id, number, cursor)

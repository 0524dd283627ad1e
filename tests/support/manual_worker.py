"""A worker that a test drives command by command, through a bare writer or any client."""

LATEST = 2**31
"""A `journal_end` that is beyond the end of any journal."""


class Lease:
    """`lease("sleep", …)` sends `lease.sleep`. With an async client, await what comes back."""

    def __init__(self, send, claim):
        self._send = send
        self.claim = claim
        self.job_id, self.token = claim["job_id"], claim["token"]

    def __call__(self, command, /, **fields):
        return self._send(f"lease.{command}", job_id=self.job_id, token=self.token, **fields)

    def ask(self, key, name="go", **options):
        return self("wait_for_signal", key=key, name=name, stay=True, **options)

    def sleep(self, key, seconds):
        return self("sleep", key=key, seconds=seconds, stay=True)

    def join(self, key, *job_ids, **options):
        dependencies = {str(number): job_id for number, job_id in enumerate(job_ids)}
        return self(
            "wait_for_dependencies", key=key, dependencies=dependencies, stay=True, **options
        )

    def step(self, key, output=None, **options):
        return self("complete_step", key=key, fingerprint="f", output=output, **options)

    def fail_step(self, key, backoff_s=1, **options):
        retry = {"max_attempts": 2, "initial_backoff_ms": 1000 * backoff_s}
        report = {"key": key, "fingerprint": "f", "attempt": 1, "error": error(), "retry": retry}
        return self("fail_step", **report, stay=True, **options)

    def abandon(self, call, *keys):
        return self("note", notes=[{"kind": "abandoned", "call": call, "key": key} for key in keys])

    def suspend(self, journal_end=LATEST):
        return self("suspend", journal_end=journal_end)


def error(retryable=True):
    return {"code": "broken", "message": "it broke", "retryable": retryable}


def offer(handler="h", version="1"):
    """The fields of a `worker.claim` that does not wait for work."""
    worker_id = f"{handler}-{version}"
    return {"worker_id": worker_id, "handlers": {handler: version}, "timeout_s": 0}


def claim_all(send, handler="h", version="1"):
    """Claims every queued job, and returns the leases by job id. `send` must not be async."""
    claims = send("worker.claim", **offer(handler, version), concurrency=100)["jobs"]
    return {claim["job_id"]: Lease(send, claim) for claim in claims}


def claim_one(send, handler="h", version="1"):
    [lease] = claim_all(send, handler, version).values()
    return lease


async def claim_with(client, handler="h", version="1"):
    claims = await client.command("worker.claim", **offer(handler, version), concurrency=100)
    [claim] = claims["jobs"]
    return Lease(client.command, claim)


def started(writer, **options):
    """Spawn a job on a bare writer, and claim it."""
    writer.spawn(**options)
    return claim_one(writer.send)


def open_keys(job):
    return [wait.get("key") for wait in job["waits"]]

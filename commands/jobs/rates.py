"""Taking and freeing the places of rate limits. The index holds jobs back while none is free."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.jobs import rates
from tasktrail.domain.jobs.handlers import Handler
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire import times


def count_start(unit: Unit, job: Job, handler: Handler, claim: Event) -> None:
    if limit := handler.current.rate_limit:
        _take(unit, job, claim, "handler_rate", job.handler, limit)
    if job.rate_key and job.rate_limit:
        _take(unit, job, claim, "rate_key", job.rate_key, job.rate_limit)


def _take(
    unit: Unit, job: Job, claim: Event, kind: rates.Kind, name: str, limit: rates.RateLimit
) -> None:
    taken = rates.PlaceTaken(kind=kind, name=name, until=unit.now + times.span(limit.period_s))
    with unit.because(claim):
        unit.record_in_stream(job, rates.stream(job.id, claim.version, kind), taken)


def free(unit: Unit, place: rates.Place) -> None:
    freed = rates.PlaceFreed()
    unit.emit(place.stream, freed, place.owner, place.tags, restriction=place.restriction)

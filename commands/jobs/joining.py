"""Judging a join of very many jobs, without having all of them in memory at once."""

from dataclasses import dataclass, field

from tasktrail.commands.engine.index.joins import WaitId
from tasktrail.commands.engine.slices import Steps, slices
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import readable_job
from tasktrail.commands.jobs.spawning import JoinFields
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import stream
from tasktrail.domain.jobs.joins import is_decisive
from tasktrail.domain.log import parking
from tasktrail.domain.log.events import Event


@dataclass
class Survey:
    """What was seen of a join's dependencies while they were checked."""

    live: list[str] = field(default_factory=list)
    first_decisive: tuple[int, str] | None = None
    last_ended: tuple[int, str] | None = None
    """Each of these is the position of a job's end, and the job's id."""

    def witnesses(self, unit: Unit) -> list[str]:
        """A few of the dependencies, which give the same verdict as all of them."""
        ended_since = [one for one in self.live if not unit.is_live(stream(one))]
        still_live = next(([one] for one in self.live if unit.is_live(stream(one))), [])
        ended = [end[1] for end in (self.first_decisive, self.last_ended) if end]
        return ended + ended_since + still_live


def survey(unit: Unit, job_id: str, join: JoinFields) -> Steps[Survey]:
    """Refuse a dependency that the job may not read."""
    found = Survey()
    for some in slices(list((join.dependencies or {}).items())):
        reader = unit.acting_for(unit.known_job(job_id))
        unit.load_jobs(dependency for _, dependency in some)
        for alias, dependency in some:
            job = readable_job(unit, reader, dependency, f"dependencies.{alias}")
            if job.live:
                found.live.append(job.id)
                continue
            end = (job.status_position, job.id)
            found.last_ended = max(end, found.last_ended or end)
            if is_decisive(join.condition, join.failure_policy, job.status):
                found.first_decisive = min(end, found.first_decisive or end)
        yield ()
    return found


def witnesses_of_end(unit: Unit, join: WaitId, ended: Event) -> list[str] | None:
    """The same for an open join that this end is sure to resolve, or None if all are needed.

    Had an earlier end been decisive, it would have resolved the join, unless that was parked.
    """
    parked = unit.find_live(parking.STREAM, parking.Parking)
    is_late = unit.command == "parked.retry"
    if is_late or (parked and any(one.kind == "reaction" for one in parked.entries.values())):
        return None
    ends = (one for one in unit.events_after(ended.position - 1) if type(one.body) in e.ENDS)
    return [one.subject for one in ends if join in unit.index.joins.waiters(one.subject)]

"""What the writer decides about tasks, by wire name."""

from tasktrail.commands.engine.requests import Decision
from tasktrail.commands.tasks import (
    contacts,
    control,
    defining,
    firing,
    functions,
    receiving,
    reviews,
    run_control,
)
from tasktrail.commands.tasks.defining import TaskSaved, TasksSaved
from tasktrail.commands.tasks.guards import reads_task
from tasktrail.commands.tasks.run_control import reads_run
from tasktrail.domain.tasks.views import RunInfo
from tasktrail.domain.wire.messages import Done

OPEN_TO_JOBS = [
    Decision("task.create", defining.Create, TaskSaved, defining.create),
    Decision("task.create_many", defining.CreateMany, TasksSaved, defining.create_many),
    Decision("task.apply", defining.Apply, TasksSaved, defining.create_many),
    Decision("task.update", defining.Update, TaskSaved, defining.update, reads_task),
    Decision("task.update_instance", control.UpdateInstance, Done, control.update_instance),
    Decision("task.pause", control.PauseTask, Done, control.set_paused, reads_task),
    Decision("task.resume", control.ResumeTask, Done, control.set_paused, reads_task),
    Decision("task.cancel", control.CancelTask, control.TaskCancellation, control.cancel),
    Decision("task.delete", control.DeleteTask, Done, control.delete, reads_task),
    Decision("task.execute", firing.Execute, firing.RunStarted, firing.execute, reads_task),
    Decision("run.pause", run_control.PauseRun, Done, run_control.set_paused, reads_run),
    Decision("run.resume", run_control.ResumeRun, Done, run_control.set_paused, reads_run),
    Decision("run.interject", run_control.Interject, Done, run_control.interject, reads_run),
    Decision("run.stop", run_control.StopRun, run_control.RunStopped, run_control.stop, reads_run),
    Decision("inbound.receive", receiving.Receive, receiving.Candidates, receiving.receive),
    Decision("contact.save", contacts.SaveContact, contacts.ContactSaved, contacts.save),
    Decision("contact.remove", contacts.RemoveContact, Done, contacts.remove),
    Decision("function.store", functions.StoreFunction, functions.FunctionStored, functions.store),
    Decision("review.attach_entrypoint", reviews.AttachEntrypoint, Done, reviews.attach),
    Decision(
        "review.submit_certification", reviews.SubmitCertification, reviews.Verdict, reviews.submit
    ),
    Decision("review.close", reviews.CloseReview, Done, reviews.close_review),
]

CLOSED_TO_JOBS = [
    Decision("task.due", firing.Due, firing.Delivered, firing.due, firing.reads_for_due),
    Decision("review.open", reviews.OpenReview, Done, reviews.open_review),
    Decision("task.waive_certification", reviews.WaiveCertification, Done, reviews.waive),
]

QUERIES = [
    Decision(
        "run.wait", run_control.WaitForRun, RunInfo, run_control.wait, reads_run, may_hold=True
    )
]

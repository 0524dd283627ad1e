"""The names of the tools and handlers through which the engine uses a language model.

The engine knows only these names, and imports none of the agent's code. A worker that has a model
offers them. Any other worker may offer its own under the same names.
"""

ENTRY_NODE = "entryNode"
COMPLETION = "chatCompletion"
CLARIFY = "askClarifyingQuestions"
ANSWERS = "answers"
"""The signal that a `CLARIFY` call waits for. Null means that the user said something else."""

JUDGE = "agent.judge"
CLASSIFY = "agent.classify"
"""The handler that gets `{run_key, message}` after an interjection, and may stop the run."""
SUMMARIZE = "agent.summarize"
"""The handler that writes the summary of a run that used the standard entry node."""
REVIEW = "agent.review"
"""The handler that carries out the review after such a run."""

GAVE_UP = "gave-up"
"""The label of an answer that only explains why the work could not be done."""
CUT = "cut"
"""The label of an answer that ends early, because the model has reached its limit of tokens."""
SUMMARY = "summary"
"""The label of the message that stands in for the older part of a conversation."""
NOTE = "note"
"""The label of a system message in which the engine tells the model about overtaken calls."""
LATE = "late:"
"""Followed by a call's id, the label of the copy of its outcome that has come after other turns."""
RESUMES = "resumes:"
"""Followed by a node's id, the label of an entry call that runs in place of that overtaken one."""

NO_MODEL = (
    "no worker has a language model; install tasktrail[agent], and start a worker with "
    "TASKTRAIL_MODEL set to a model's name"
)

"""The names by which the engine asks for a language model's help. It imports none of that code.

A worker that has a model offers these. Any other worker may offer its own under the same names.
"""

ENTRY_NODE = "entryNode"
COMPLETION = "chatCompletion"
CLARIFY = "askClarifyingQuestions"
ANSWERS = "answers"
"""The signal that its call waits for. Null means that the user has said something else."""

JUDGE = "agent.judge"
CLASSIFY = "agent.classify"
"""Gets `{run_key, message}` after an interjection, and may stop the run."""
SUMMARIZE = "agent.summarize"
"""Its output is the summary of a run of the standard entry node."""
REVIEW = "agent.review"
"""Works in the review that such a run has opened."""

GAVE_UP = "gave-up"
"""The label of an answer that only explains why the work could not be done."""

NO_MODEL = (
    "no worker has a language model; install tasktrail[agent], and start a worker with "
    "TASKTRAIL_MODEL set to a model's name"
)

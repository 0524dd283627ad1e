"""What the writer decides about trees, tools and files, by wire name."""

from tasktrail.commands.engine.requests import Decision
from tasktrail.commands.jobs.running import LeaseEnded
from tasktrail.commands.jobs.spawning import SpawnResult
from tasktrail.commands.jobs.waits import WaitAnswer
from tasktrail.commands.trees import (
    appending,
    authors,
    control,
    files,
    from_jobs,
    messages,
    tool_calls,
    tools,
)
from tasktrail.commands.trees.guards import reads_tree
from tasktrail.domain.trees.views import FileInfo
from tasktrail.domain.wire.messages import Done

COMMANDS = [
    Decision("tree.append", appending.Append, appending.Appended, appending.append, reads_tree),
    Decision("tree.say", messages.Say, messages.Said, messages.say, reads_tree),
    Decision("tree.import", appending.Import, appending.Imported, appending.import_tree),
    Decision(
        "tree.cancel", control.CancelTree, control.TreeCancellation, control.cancel, reads_tree
    ),
    Decision("tree.pause", control.PauseTree, Done, control.pause, reads_tree),
    Decision("tree.resume", control.ResumeTree, Done, control.resume, reads_tree),
    Decision("file.register", files.RegisterFile, FileInfo, files.register),
    Decision("author.register_key", authors.RegisterKey, Done, authors.register_key),
    Decision("author.revoke_key", authors.RevokeKey, Done, authors.revoke_key),
    Decision("tool.register", tools.RegisterTool, tools.ToolRegistered, tools.register),
    Decision("tool.withdraw", tools.WithdrawTools, Done, tools.withdraw),
    Decision(
        "lease.begin_call",
        tool_calls.BeginCall,
        tool_calls.CallBegun,
        tool_calls.begin_call,
        tool_calls.reads_preparation,
    ),
    Decision("lease.end_call", tool_calls.EndCall, LeaseEnded, tool_calls.end_call),
    Decision("lease.register_file", files.RegisterFileFromJob, FileInfo, files.register_from_job),
]

KEYED_CALLS = [
    Decision("lease.call_tool", tool_calls.CallTool, SpawnResult, tool_calls.call_tool),
    Decision("lease.append", from_jobs.AppendFromJob, appending.Appended, from_jobs.append),
    Decision("lease.say", from_jobs.SayFromJob, messages.Said, from_jobs.say),
    Decision(
        "lease.cancel_tree", from_jobs.CancelTreeFromJob, control.TreeCancellation, from_jobs.cancel
    ),
    Decision("lease.wait_for_tree", from_jobs.WaitForTreeFromJob, WaitAnswer, from_jobs.wait),
]

QUERIES = [
    Decision(
        "tree.wait",
        control.WaitForTree,
        control.TreeWaited,
        control.wait,
        reads_tree,
        may_hold=True,
    ),
]

# Only the server itself sends this.
LOSE_CLIENT = Decision("lease_expiry", tools.LostClient, Done, tools.lose_client)

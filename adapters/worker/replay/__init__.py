"""Replay: a handler gets the same outcomes, in the same order, each time that it runs.

Start with `replay.py`. These words have one meaning throughout the folder:

- An *invocation* is one run of a handler from its top. A *re-entry* is any after the job's first.
- A *call* is one use of the context, such as a step or a wait. Its *outcome* is what it gives.
- The *journal* is a job's recorded past. An *entry* of it is an outcome, an open wait or a note.
- A *note* records something that no outcome shows, such as that the handler has cancelled a call.
- A *rank* is a position in the order of outcomes and notes.
- To *hand over* an outcome is to let its call return to the handler.
- A *branch* is one asyncio task of the handler.
- A *region* is the handler's own code, or one attempt of the callback of a step or a send.
- A handler is *idle* when none of its tasks has anything scheduled on the event loop.
- A *held* invocation stays in memory while its job is suspended, and goes on at the next claim.
"""

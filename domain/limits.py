"""Every limit, in one place. `docs/limits.md` lists them for users."""

KIB = 1024
MIB = 1024 * KIB

# What a caller may send.
VALUE_BYTES = 8 * MIB
NESTING = 100
NAME_CHARS = 512
TEXT_CHARS = 32_768
TAGS = 20
TAGS_BYTES = 4 * KIB
PARTIES = 100
SCHEMA_BYTES = 64 * KIB
SCHEMA_CHECK_S = 2
DETAILS_BYTES = 64 * KIB
REQUEST_BYTES = 32 * MIB
DOCUMENT_BYTES = 512 * MIB
DELAY_S = 100 * 366 * 24 * 3600

# Jobs.
LIVE_JOBS_UNDER_ROOT = 100_000
JOIN_SIZE = 100_000
KEPT_SIGNALS = 10_000
PARALLEL_STEPS = 1_000
LISTED_WAITS = 1_000
NOTES_AT_ONCE = 200
ERROR_CLASSES = 20
ERROR_STATE_BYTES = 4 * KIB
RECOVERIES = 10
DEFAULT_LEASE_S = 10.0
RATE_STARTS = 1_000_000
RATE_PERIOD_S = 31 * 24 * 3600
BULK_COMMANDS = 200
"""How many commands a client has under way for one bulk operation."""
LISTED_CANCELLATIONS = 1_000
LISTED_DEPENDENCIES = 100
WORKER_CONCURRENCY = 10_000
WORKER_HANDLERS = 1_000

# A worker's invocations.
HELD_S = 30
HELD_INVOCATIONS = 1_000
HELD_AFTER_CALLS = 20
"""After this many calls, a worker keeps a suspended handler in memory to save a replay."""
SHORT_TIMEOUT_S = 2
"""A job is not suspended while one of its asyncio timeouts has at most this long left."""
REPLAY_PATIENCE_S = 60

# A worker that is stuck.
STUCK_S = 60.0
"""How long one task may block the event loop, or abandoned threads may fill the pool."""
SPARE_THREADS = 4 * PARALLEL_STEPS
"""Extra threads for parallel steps, and for the steps of cancelled jobs, which run to their end."""

# Trees.
APPENDED_NODES = 15_000
NODES_AT_ONCE = 100_000
LABELS = 100
REFERENCES = 1_000
ARGUMENT_BYTES = 16 * MIB
FILES_IN_NODE = 100
FILE_BYTES = 100 * MIB
QUEUED_TURNS = 100
AUTHOR_KEYS = 20
EQUAL_ERRORS = 5
"""When the same error has come this often, the entry node is no longer called to answer it."""
COUNTED_ERRORS = 1_000
"""How many different errors a tree keeps a count of."""
TOOL_GRACE_S = 5
"""How long a call waits for a worker to offer its tool."""
DEFAULT_TOOL_TIMEOUT_S = 600
SANDBOX_S = 10
SANDBOX_MEMORY_BYTES = 128 * MIB
SANDBOX_HOST_CALLS = 10_000

# Tasks.
TASKS_AT_ONCE = 1_000
REPEAT_PATTERNS = 100
CRON_PATTERNS = 10
CRON_GAP_YEARS = 8
REPEAT_COUNT = 10_000
PREVIEW_STEPS = 20_000
MISSED_AFTER_S = 60
"""A scheduled time counts as missed once it is this far in the past."""
MISSED_RUNS = 100
"""How many runs in a row may catch up on missed times."""
ACTIVE_RUNS = 10_000
TRIGGER_CONTACTS = 1_000
JUDGE_JOBS = 10
"""How many jobs of one judge a message can get, since a failed one is tried again."""
CANDIDATES = 500
COPIED_MESSAGE_BYTES = 32 * MIB
ATTEMPT_TOKEN_S = 24 * 3600
CONTACTS = 10_000
ADDRESSES = 20
CONDITIONS = 20
REVIEW_SUBMISSIONS = 2
SUMMARY_CHARS = 2_000
DEFAULT_OFFLINE_TIMEOUT_S = 3600.0

# Models.
MODEL_ATTEMPTS = 10
REPLY_CHARS = 1_000_000
RESULT_CHARS = 20_000
FILE_CHARS = 100_000
ATTACHED_BYTES = 20 * MIB
REQUEST_SOURCES = 128
REQUEST_DEPTH = 1_000
"""After this many requests that each copy from the one before, a request is stored whole."""
BUDGETS_OF_ONE_OWNER = 100_000
BUDGET_ROOM_KEPT_S = 60
"""How long the room that a waiting job was given is kept, if no worker claims the job."""
KNOWN_TREES = 10_000
"""For how many conversations a worker remembers what it has measured."""
CACHED_REQUEST_BYTES = 64 * MIB
EMBEDDED_CHARS = 2_000
SEARCH_WAIT_S = 2
SEARCH_SHORTLIST = 1_000
"""How many nodes a search scores exactly."""

# Forgetting.
FORGOTTEN_AT_ONCE = 250
"""How many positions one listing has, and so how many rows one transaction deletes."""
RETIRED_AT_ONCE = 10_000
"""A round of retention takes no further family once it has this many events."""
RETENTION_EVERY_S = 3600
RETENTION_DAYS = 36_500
RULES = 10_000
"""How many legal holds there can be, and how many retention policies."""
LISTED_COPIES = 1_000

# The writer's time.
TURN_EVENTS = 1_000
"""A batch takes no further request after this many events. Timers get half as many again."""
SLICE_ITEMS = 500
"""A command on more children, jobs or nodes than this is done in slices of this size."""
PROJECTOR_LAG_EVENTS = 2_000
"""After a large batch, the writer pauses briefly while the projections are further behind."""

# The wire. A NATS message holds 1 MiB by default.
INLINE_VALUE_BYTES = 256 * KIB
BLOB_PART_BYTES = 512 * KIB
UPLOAD_KEPT_S = 24 * 3600
PAGE_BYTES = 768 * KIB
PAGE_ITEMS = 1_000
DEFAULT_PAGE_ITEMS = 100
WAIT_S = 60
DEFAULT_WAIT_S = 20
PROJECTION_WAIT_S = 5

# Shares.
UPLOADED_BYTES = 2048 * MIB
UPLOAD_SAFE_S = 600
"""For this long, an upload that has not been used yet does not make room for another."""
SCHEMA_CHECK_BYTES = 192 * MIB
"""The memory for one check against a schema, beside what the value itself takes."""
LIVE_TEXT_CHARS = 32_000_000

# The server.
QUEUED_REQUESTS = 20_000
QUEUED_BYTES = 256 * MIB
HELD_REQUESTS = 100_000
EVENT_STREAMS = 1_000
TOKENS = 100
BATCH_REQUESTS = 1_000
BATCH_EVENTS = 5_000
BATCH_BYTES = 8 * MIB
CACHED_AGGREGATES = 30_000
AWAKE_AGGREGATES = 20_000
"""Beyond this many live jobs, trees and tasks in memory, idle ones become dormant."""
SNAPSHOTS_AT_ONCE = 500
CLIENT_TOOLS = 1_000
CLIENT_TOOL_BYTES = 4 * MIB
CLIENT_TOOL_VERSIONS = 100
CACHED_EVENTS = 25_000
CACHED_EVENT_BYTES = 32 * MIB
CACHED_CONTEXT_BYTES = 64 * MIB
CACHED_JOURNAL_BYTES = 128 * MIB
RECENT_TREES_BYTES = 48 * MIB
RECENT_TREE_BYTES = 3 * MIB
"""About a thousand nodes. A walk through more would hold up the event loop."""
CACHED_PATH_STEPS = 200_000
"""How many nodes each of the caches behind `tree.context` holds."""

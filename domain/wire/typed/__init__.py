"""Making pydantic write typed values as JSON that it reads back equal.

Pydantic does not promise that by itself. It may write a field under one alias and read it under
another, and it writes a set in an order that differs between processes. Either would break a job's
replay. So these modules copy pydantic's core schema of an annotation, and adjust one copy in
`writing` and one in `reading`. `converter` puts the two together. `problems` finds annotations that
cannot work, and `comparing` finds single values that did not come back equal.
"""

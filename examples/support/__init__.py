"""The support agent that docs/tutorial.md builds.

export TASKTRAIL_DB=sqlite:///support.db
python -m examples.support say "Where is order A7?"
"""

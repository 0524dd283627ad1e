"""The worker of workload w6: the built-in agent, with one tool."""

import os

from infra.benchmark import framework_turns, measuring, tasktrail_app
from tasktrail import App, Model

app = App(model=Model("instant", os.environ[measuring.MODEL_VARIABLE]))
app.tool(framework_turns.add)
app.job(tasktrail_app.chain)

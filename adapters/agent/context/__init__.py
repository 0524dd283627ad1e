"""From a call's context in its tree to what the model is shown, and keeping that small enough."""

"""The agent's tools. The orders are sample data."""

from tasktrail import App, ToolContext

PRINCIPAL = "web"
"""Whom the web app acts as, for all of its users."""
ORDERS = {"ann": {"A7": "teapot"}, "bob": {"B2": "kettle"}}

app = App()


def _orders_of_user(ctx: ToolContext) -> dict[str, str]:
    # The web app sets this tag. An argument would let the model choose whose orders it gets.
    return ORDERS.get(ctx.tags["user"], {})


@app.tool(callers=[PRINCIPAL])
def list_orders(ctx: ToolContext) -> dict[str, str]:
    """List the customer's orders, by id."""
    return _orders_of_user(ctx)


@app.tool(callers=[PRINCIPAL], approval=[PRINCIPAL])
def cancel_order(ctx: ToolContext, order_id: str) -> str:
    """Cancel one of the customer's orders. The customer is asked to confirm it."""
    orders = _orders_of_user(ctx)
    if order_id not in orders:
        raise LookupError(f"the customer has no order {order_id}")
    return f"The order of the {orders[order_id]} is cancelled."


SETTINGS = {"allowedTools": ["list_orders", "cancel_order"], "use_clarification": False}
"""The model gets only these tools. Another could read whatever the principal can."""

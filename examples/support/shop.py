"""The tools and jobs of a small shop. Its orders are sample data."""

import os
import signal
from pathlib import Path

from tasktrail import App, Context, Step, ToolContext

app = App()
ORDERS = {"A7": ("teapot", 40), "B2": ("kettle", 65)}


@app.tool
def find_order(order_id: str) -> str:
    """Look up an order by its id."""
    item, euros = ORDERS[order_id]
    return f"Order {order_id} is a {item} for {euros} euros, and has been delivered."


PAYMENTS = Path("payments")


def pay(step: Step) -> None:
    PAYMENTS.mkdir(exist_ok=True)
    (PAYMENTS / step.idempotency_key).write_text(str(step.input))
    print(f"[bank] Paid {step.input} euros.", flush=True)


def mail(step: Step) -> None:
    print(f"[mail] {step.input}", flush=True)


@app.tool
async def refund(ctx: ToolContext, order_id: str) -> str:
    """Refund an order in full. A manager must approve, which can take days."""
    item, euros = ORDERS[order_id]
    approval = await ctx.wait_for_signal(
        "ask-manager",
        "approve",
        prompt=f"Refund {euros} euros for the {item}?",
        senders=["manager"],
        returns=bool,
    )
    if not approval.payload:
        return "A manager has declined the refund."

    await ctx.step("pay", pay, input=euros)
    if "CRASH" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)
    await ctx.send_once("receipt", mail, f"Your receipt for {euros} euros.")
    return f"{euros} euros have been refunded."


def add_up(step: Step) -> int:
    return sum(int(payment.read_text()) for payment in PAYMENTS.glob("*"))


@app.job
async def report_refunds(ctx: Context) -> int:
    euros: int = await ctx.step("add-up", add_up)
    await ctx.send_once("report", mail, f"Refunds so far: {euros} euros.")
    return euros

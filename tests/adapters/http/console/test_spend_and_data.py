"""Spend and budgets, and erasure with its holds and retention."""

import json

from playwright.sync_api import expect


def test_spend_is_shown_by_model_and_by_tag_and_counts_in_a_budget(worker):
    worker.open("spend")
    worker.click("Set a budget")
    worker.in_dialog("Set a budget", Tags="customer = acme", Limit="10")
    for tags, model, cost in [
        ({"customer": "acme"}, "large", 2.5),
        ({"customer": "bolt"}, "large", 1.0),
        ({}, "small", 0.25),
    ]:
        worker.start_job(tags=tags)("record_usage", key="k", model=model, input_tokens=9, cost=cost)
    groups, budgets = worker.card("Over time").locator("tbody tr"), worker.card("Budgets")
    expect(groups).to_contain_text(["large2180$3.50", "small190$0.25"])
    expect(budgets).to_contain_text("$10.00 a monththen calls fail$2.50")

    worker.main.get_by_label("By the tag").fill("customer")
    worker.click("Filter")
    expect(groups).to_contain_text(["acme", "bolt", "without this tag"])
    chart = worker.main.get_by_role("img", name="$3.75 in 30 days")
    series = json.loads(chart.get_attribute("data-chart"))["series"]
    assert [sum(one["values"]) for one in series] == [2.5, 1.0, 0.25]
    drawn = "one => globalThis.Chart?.getChart(one.shadowRoot.firstChild)?.data.datasets.length"
    worker.wait_for(lambda: chart.evaluate(drawn) == 3)

    worker.click("Change")
    worker.in_dialog("Change", Limit="20")
    worker.is_told("is $20.00 a month")
    worker.confirm("Remove")
    worker.is_told("Removed 1 budget.")
    assert worker.client.query("budget.list")["items"] == []


def test_an_erasure_is_previewed_and_a_hold_stops_it(user, visitor):
    admin, tag = visitor("admin"), f"customer={user.name}"
    job_id = user.client.jobs.spawn("nobody", tags={"customer": user.name}).job_id
    admin.open("data")
    admin.click("Set a hold")
    admin.in_dialog("Set a hold", Tags=tag, Reason="case 12")
    admin.card("Erase").get_by_label("Tags").fill(tag)
    admin.card("Erase").get_by_label("Reason").fill(f"request {job_id[:6]}")
    admin.click("Preview")
    expect(admin.dialog).to_contain_text("stands in the way")
    expect(admin.dialog.get_by_role("button")).to_have_text(["Go back"])
    admin.in_dialog("Go back")

    admin.rows.filter(has_text=tag).get_by_role("button", name="Release").click()
    admin.in_dialog("Release")
    admin.click("Preview")
    expect(admin.dialog).to_contain_text("(1 job). It cannot be undone.")
    assert user.client.jobs.get(job_id).status == "queued"
    admin.lose_reply("data.erase")
    admin.in_dialog("Erase for good")
    expect(admin.dialog.get_by_role("alert")).to_be_visible()
    admin.in_dialog("Erase for good")
    admin.is_told("(1 job)")
    erasures = admin.rows.filter(has_text=f"request {job_id[:6]}")
    expect(erasures.locator(".badge")).to_have_text(["finished"])
    assert user.client.jobs.list().items == [] and user.name not in admin.page.url


def test_a_retention_policy_is_set_and_removed(visitor):
    eraser = visitor("eraser")
    eraser.open("data")
    eraser.click("Set a policy")
    eraser.in_dialog("Set a policy", Days="30", Owner=eraser.name)
    policy = eraser.rows.filter(has_text=f"owner {eraser.name}")
    expect(policy).to_contain_text("30 days")
    policy.get_by_role("button").click()
    expect(eraser.dialog).to_contain_text(f"Remove the policy for owner {eraser.name}?")
    eraser.in_dialog("Remove")
    expect(policy).to_have_count(0)
    assert eraser.name not in str(eraser.client.query("retention.list"))

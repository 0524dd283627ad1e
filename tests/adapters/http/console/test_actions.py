"""Buttons and forms when replies are slow, lost or refused, and when the page is out of date."""

import re

from playwright.sync_api import expect

from infra.showcase import work
from tasktrail.adapters.cli.access.tokens import new_secret
from tasktrail.domain.access.tokens import token_digest


def add_token(user, name):
    return user.client.command("token.add", digest=token_digest(new_secret()), name=name)


def failed_charge(user, **options):
    jobs = user.client.jobs
    return jobs.wait(jobs.spawn("charge", input={"card": "expired"}, **options).job_id).job_id


def test_the_message_says_what_the_reply_said(worker):
    lease = worker.start_job()
    worker.open(f"jobs/{lease.job_id}")
    worker.click("Cancel job")
    expect(worker.dialog).to_contain_text(f"Cancel the job “Launch” ({lease.job_id[:8]})?")
    lease("succeed")
    worker.in_dialog("Cancel job")
    worker.is_told("Nothing was cancelled: the job had already ended as succeeded.")

    job_id = failed_charge(worker)
    worker.open(f"jobs/{job_id}")
    held = worker.hold("job.retry")
    worker.click("Retry")
    worker.wait_for(lambda: held)
    retry = worker.client.jobs.retry(job_id)
    held[0].continue_()
    worker.is_told("It had already been retried")
    worker.open(f"jobs/{job_id}")
    expect(worker.card("Details")).to_contain_text(f"Retried as{retry.job_id[:8]}")
    expect(worker.main.get_by_role("button", name="Retry")).to_have_count(0)

    token = add_token(worker, "spare")
    worker.open("system")
    worker.rows.filter(has_text="spare").get_by_role("button").click()
    worker.client.command("token.revoke", token_id=token["token_id"])
    worker.in_dialog("Revoke")
    expect(worker.dialog.get_by_role("alert")).to_contain_text("there is no token")


def test_the_same_button_acts_on_two_rows_at_once_but_not_twice_on_one(visitor):
    auditor = visitor("auditor")
    auditor.open("system")
    held = auditor.hold("projections.verify")
    for name in ("handlers", "handlers", "usage"):
        auditor.rows.filter(has_text=name).get_by_role("button", name="Compare").click()
    auditor.wait_for(lambda: held and held[-1].request.post_data_json["names"] == ["usage"])
    assert [one.request.post_data_json["names"] for one in held] == [["handlers"], ["usage"]]


def test_run_now_starts_one_run_though_its_reply_is_lost(user):
    task_id = user.client.tasks.create("One", "o", entrypoint="nobody", overlap="skip").task_id
    user.open(f"tasks/{task_id}")

    def stop_the_run():
        expect(user.main.get_by_role("button", name="Run now")).to_have_count(0)
        [run] = user.client.query("run.list", state="running")["items"]
        user.client.command("run.stop", run_key=run["run_key"])

    user.lose_reply("task.execute")
    user.click("Run now")
    user.is_told("It may have happened all the same")
    stop_the_run()
    user.click("Run now")
    user.is_told("Started run 0.")
    user.page.go_back()
    user.click("Run now")
    user.is_told("Started run 1.")
    assert len(user.client.query("run.list", task_id=task_id)["items"]) == 2


def test_a_lost_reply_to_a_pause_and_a_setting_that_comes_back_are_told_truly(user):
    user.open(f"jobs/{user.client.jobs.spawn('nobody').job_id}")
    user.lose_reply("job.pause")
    user.click("Pause")
    user.is_told("It may have happened all the same. Look at its state")

    user.open("spend")
    user.click("Set a budget")
    for limit in ("100", "200"):
        user.lose_reply("budget.set")
        user.in_dialog("Set a budget", Limit=limit)
        expect(user.card("Budgets")).to_contain_text(f"${limit}.00")
    user.in_dialog("Set a budget", Limit="100")
    user.is_told("is $100.00")
    assert user.client.query("budget.list")["items"][0]["cost"] == 100


def test_a_slow_reply_leaves_the_user_where_they_have_gone_and_a_draft_outlasts_its_page(user):
    job_id, tree_id = failed_charge(user), work.start_complaint(user.client)
    user.open(f"jobs/{job_id}")
    held = user.hold("job.retry")
    user.click("Retry")
    user.wait_for(lambda: held)
    user.page.keyboard.type(f"/{tree_id}\n")
    box = user.main.get_by_label("Message")
    box.fill("A draft")
    held[0].continue_()
    user.is_told("Started a new job")
    assert user.page.url.endswith(tree_id)

    user.click("Earlier event")
    expect(box).to_have_count(0)
    user.click("Back to now", "link")
    expect(box).to_have_value("A draft")


def test_no_slow_reply_takes_the_user_away_from_another_page(visitor):
    admin = visitor("admin")
    task_id = admin.client.tasks.create("One", "o", entrypoint="nobody").task_id
    tree_id = work.start_complaint(admin.client)
    for path, press, label, command in (
        (f"tasks/{task_id}", admin.click, "Run now", "task.execute"),
        (f"trees/{tree_id}", admin.confirm, "Replay", "tree.replay"),
        ("system", admin.click, "Verify the log", "audit.verify"),
    ):
        admin.open(path)
        held = admin.hold(command)
        press(label)
        admin.wait_for(held.__len__)
        pressed = admin.page.query_selector("body [aria-busy=true]")
        admin.page.goto(inbox := admin.shop.console + "inbox")
        expect(admin.main).to_contain_text("Nothing waits for you")
        held[0].continue_()
        admin.wait_for(lambda pressed=pressed: not pressed.get_attribute("aria-busy"))
        assert admin.page.url == inbox


def test_a_message_is_sent_once_though_its_reply_is_lost_and_again_if_it_is_typed_again(user):
    tree_id = work.start_complaint(user.client)
    user.open(f"trees/{tree_id}")
    box, thanks = user.main.get_by_label("Message"), user.main.locator(".said", has_text="Thanks")
    user.lose_reply("tree.say")
    box.fill("Thanks")
    box.press("Enter")
    expect(user.main.get_by_role("alert")).to_contain_text("it will not happen twice")
    expect(thanks).to_have_count(1)
    expect(box).to_have_value("Thanks")
    box.press("Enter")
    expect(box).to_have_value("")
    assert user.client.trees.info(tree_id).turns == 2

    box.fill("Thanks")
    box.press("Enter")
    expect(thanks).to_have_count(2)


def test_an_answer_whose_reply_is_lost_is_confirmed_by_a_second_press(worker):
    lease = worker.start_job()
    lease.ask("ok", payload_schema={"type": "boolean"})
    worker.open("inbox")
    worker.lose_reply("job.signal")
    worker.click("Yes")
    expect(worker.main.locator(".question.gone")).to_be_visible()
    worker.click("Yes")
    worker.is_told("Your answer was delivered: Yes")
    assert len(worker.client.audit.log(job_id=lease.job_id, type="job.signalled").items) == 1


def test_a_refused_form_shows_the_reason_at_its_field_and_keeps_what_was_typed(user):
    user.open("")
    user.open("spend")
    user.click("Set a budget")
    user.in_dialog("Set a budget", Owner="no such name!", Limit="5")
    expect(user.dialog.get_by_role("alert")).to_contain_text("owner")
    expect(user.dialog.get_by_label("Owner")).to_have_attribute("aria-invalid", "true")
    expect(user.dialog.get_by_label("Limit")).to_have_value("5")

    user.page.go_back()
    expect(user.dialog).to_have_count(0)


def test_run_now_on_a_one_off_task_says_what_it_uses_up(user):
    once = {"schedule": {"start_at": "2040-03-01T09:00"}, "timezone": "Asia/Tokyo"}
    task_id = user.client.tasks.create("Launch", "l", entrypoint="digest", **once).task_id
    user.open(f"tasks/{task_id}")
    user.click("Run now")
    expect(user.dialog).to_contain_text(re.compile(r"uses up .* Mar 1, 2040.* 09:00 GMT\+9"))
    assert user.client.tasks.get(task_id).status == "scheduled"
    user.in_dialog("Run now")
    expect(user.card("Result")).to_contain_text("12 open tickets")


def test_many_jobs_are_changed_by_ticking_them_or_by_a_filter(user):
    jobs = user.client.jobs
    ids = [jobs.spawn("nobody", title=f"Job {n}", tags={"batch": "a"}).job_id for n in range(53)]
    other = jobs.spawn("nobody", title="Other").job_id
    user.open("jobs")
    user.click("Change many")
    user.is_told("Tick some jobs first")
    for name in ("Other", "Job 52"):
        user.main.get_by_label(f"Select {name}").check()
    user.click("Change many")
    user.in_dialog("Pause 2")
    user.is_told("Paused 2 jobs.")

    user.open("jobs?tag=batch=a")
    user.click("Change many")
    expect(user.dialog.get_by_role("button")).to_have_text(
        ["Go back", "Cancel 53", "Pause 52", "Resume 1"]
    )
    jobs.cancel(ids[0])
    user.in_dialog("Pause 52")
    user.is_told("Paused 51 jobs. 1 had moved on.")
    user.click("Change many")
    expect(user.dialog).to_be_visible()
    jobs.cancel(ids[1])
    user.lose_reply("job.cancel")
    user.in_dialog("Cancel 52")
    expect(user.dialog.get_by_role("alert")).to_be_visible()
    user.in_dialog("Cancel 52")
    user.is_told("Cancelled 51 jobs. 1 had moved on.")
    assert [job.job_id for job in jobs.list(status="queued").items] == [other]


def test_a_change_of_many_leaves_out_what_is_retried_and_what_was_ticked_elsewhere(user):
    user.client.jobs.wait(user.client.jobs.retry(failed_charge(user)).job_id)
    user.client.jobs.spawn("nobody", title="Idle")
    user.open("jobs?status=queued")
    user.main.get_by_label("Select Idle").check()
    user.click("Failed", "link")
    expect(user.main.locator("tbody .badge")).to_have_text(["failed"] * 2)
    user.click("Change many")
    expect(user.dialog.get_by_role("button")).to_have_text(["Go back", "Retry 1"])


def test_a_pending_send_is_settled(worker, visitor):
    lease, auditor = worker.start_job(tags={"of": worker.name}), visitor("auditor")
    for key in ("invoice", "reminder"):
        lease("reserve_send", key=key)
    auditor.open(f"sends?tag=of={worker.name}")
    expect(auditor.rows).to_have_count(2)
    expect(auditor.rows.get_by_role("button")).to_have_count(0)

    worker.open("sends")
    worker.rows.filter(has_text="invoice").get_by_role("button", name="It went out").click()
    worker.in_dialog("It went out", JSON="paid")
    expect(worker.dialog.get_by_role("alert")).to_contain_text("That is not JSON")
    worker.in_dialog("It went out", JSON='"paid"')
    worker.rows.filter(has_text="reminder").get_by_role("button", name="It did not").click()
    worker.in_dialog("It did not", Reason="the provider has no record")
    expect(worker.rows.locator(".badge")).to_have_text(["failed", "sent"])
    assert worker.client.query("outbound.list")["items"][0]["output"] == "paid"

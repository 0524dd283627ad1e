"""Nothing public in the last release is broken, unless the changelog explains it."""

import pytest

from infra.release import recording
from infra.release.breaks import Break
from infra.release.changelog import Changelog
from infra.release.releases import Releases
from infra.release.surface import from_text, to_text

each_part = pytest.mark.parametrize("part", recording.PARTS, ids=lambda part: part.file_name)


@each_part
def test_nothing_is_broken_without_an_upgrade_step(part):
    Releases().check_surface([part])


@each_part
def test_a_surface_is_recorded_and_read_without_loss(part):
    text = part.present()
    assert to_text(from_text(text), part.abbreviations()) == text


def explains(entries, shape, member):
    changelog = Changelog(f"# Changelog\n\n## 2.0 (unreleased)\n\n{entries}\n\n## 1.0\n")
    return changelog.explains(Break(shape, member, "is gone"))


@pytest.mark.parametrize(
    ("shape", "member", "naming"),
    [
        ("Jobs.spawn", "title", "`client.jobs.spawn(title=…)`"),
        ("Context.step", "retry", "`retry` of `ctx.step`"),
        ("Context", "now", "`ctx.now`"),
        ("Retry.__init__", "multiplier", "`Retry(multiplier=2)`"),
        ("module tasktrail.testing", "engine", "`tasktrail.testing.engine`"),
        ("command.job.spawn", "tags", "`job.spawn` with `tags`"),
        ("tasktrail job show", "--json", "`tasktrail job\n  show --json`"),
        ("tasktrail job show", None, "`tasktrail job show`"),
        ("tasktrail serve", "TASKTRAIL_DB", "`TASKTRAIL_DB`"),
        ("error reasons", "paused", "The reason `paused`"),
    ],
)
def test_an_entry_names_a_break_as_users_know_it(shape, member, naming):
    assert explains(f"- {naming} is gone.\n  **Upgrade:** use the other.", shape, member)


@pytest.mark.parametrize(
    "entries",
    [
        "",
        "- `job.spawn` has no `tags`.",
        "- `job.spawn` has no `tags`. **Upgrade:**",
        "- `job.spawn` has no tags. **Upgrade:** leave them out.",
        "- `job.spawn` has no `title`. **Upgrade:** leave it out.",
        "- `job.spawn_many` has no `tags`. **Upgrade:** leave them out.",
        "- `job.spawn` has no `tags`.\n- Something else. **Upgrade:** do this.",
        "## 1.5\n- `job.spawn` has no `tags`. **Upgrade:** leave them out.",
    ],
)
def test_an_entry_without_the_names_or_a_step_or_of_an_earlier_release_does_not_count(entries):
    assert not explains(entries, "command.job.spawn", "tags")

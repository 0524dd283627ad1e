"""The records of a release cannot change. The tests alter a copy, which has no git history."""

import json
import shutil

import pytest

from infra.release import recording
from infra.release.releases import Refused, Releases, is_current
from infra.release.surface import from_text, set_of

CHANGELOG = "# Changelog\n\n## 9.0.0 (unreleased)\n\n{entries}\n\n{earlier}"
EXPLAINED = "- The variable `SMALL` is gone. **Upgrade:** set `LARGE`."


def test_the_records_of_releases_are_as_they_were_released():
    assert list(Releases().faults()) == []
    assert Releases().is_released("0.1.0")


@pytest.fixture
def copy(tmp_path):
    real = Releases()
    folder = tmp_path / "infra/release"
    shutil.copytree(real.root / "infra/release/recorded", folder / "recorded")
    shutil.copy(real.root / "infra/release/released.json", folder)
    releases = Releases(tmp_path)
    for version in real.changelog().released():
        shutil.copytree(real.log(version).folder, releases.log(version).folder)
    (tmp_path / "pyproject.toml").write_text('[project]\nversion = "9.0.0"')
    write_changelog(releases)
    return releases


def write_changelog(releases, entries=""):
    earlier = "".join(f"## {version}\n" for version in Releases().changelog().released())
    (releases.root / "CHANGELOG.md").write_text(CHANGELOG.format(entries=entries, earlier=earlier))


def unpin(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"logs": {}}))


@pytest.mark.parametrize(
    ("path", "change", "saying"),
    [
        ("logs/0.1.0/sqlite.gz", lambda path: path.write_bytes(b"other"), "0.1.0/sqlite.gz is not"),
        ("logs/0.1.0/notes.json", lambda path: path.unlink(), "0.1.0/notes.json is not"),
        ("logs/0.1.0/more", lambda path: path.touch(), "0.1.0/more is not"),
        ("logs/0.1.0", shutil.rmtree, "0.1.0/sqlite.gz is not"),
        ("logs/0.1.1", lambda path: path.mkdir(), "0.1.1 is of no version"),
        ("recorded/wire.txt", lambda path: path.write_text(""), "recorded/wire.txt is not"),
        ("released.json", unpin, "disagree on whether 0.1.0 is released"),
    ],
)
def test_a_change_to_a_released_record_is_found(copy, path, change, saying):
    assert list(copy.faults()) == []
    change(copy.root / "infra/release" / path)
    assert saying in "\n".join(copy.faults())


def test_a_released_log_is_not_written_again_even_when_it_is_missing(copy):
    shutil.rmtree(copy.log("0.1.0").folder)
    with pytest.raises(Refused, match="never changes"):
        copy.write_log("0.1.0")
    with pytest.raises(Refused, match="no heading"):
        copy.write_log("../logs/0.1.0")
    assert not copy.log("0.1.0").folder.exists()


def parts(**sets):
    return [recording.Part("names.txt", lambda: {name: set_of(sets[name]) for name in sets})]


def test_only_the_last_release_counts_and_a_break_needs_its_entry(copy):
    recording.record(parts(variables=["SMALL"]), copy.root / "infra/release/recorded")
    copy.check_surface(parts(variables=["SMALL", "ADDED"]))
    copy.check_surface(parts(variables=["SMALL", "RENAMED"]))
    with pytest.raises(recording.Broken, match=r"- `SMALL` is gone, so that … \*\*Upgrade:"):
        copy.check_surface(parts(variables=["LARGE"]))
    write_changelog(copy, EXPLAINED)
    copy.check_surface(parts(variables=["LARGE"]))


def test_no_entry_excuses_the_loss_of_a_name_that_logs_hold(copy):
    recording.record(parts(reactions=["wake"]), copy.root / "infra/release/recorded")
    write_changelog(copy, "- `wake` of `reactions` is gone. **Upgrade:** do without.")
    with pytest.raises(recording.Broken, match="stored logs hold it"):
        copy.check_surface(parts(reactions=[]))


def test_the_unreleased_log_is_made_anew_until_its_release_pins_it(copy):
    log = copy.log("9.0.0")
    shutil.copytree(copy.log("0.1.0").folder, log.folder)
    with pytest.raises(Refused, match=r"first run python -m infra\.release log 9\.0\.0"):
        copy.release([], "2030-01-02")
    copy.write_log("9.0.0")
    assert is_current(log) and list(copy.faults()) == []
    assert f"{Releases().root}/infra" not in "".join(log.export())

    with pytest.raises(recording.Broken):
        copy.release(parts(variables=["SMALL"]), "2030-01-02")
    (copy.root / "pyproject.toml").write_text('[project]\nversion = "8.0.0"')
    with pytest.raises(Refused, match=r"pyproject\.toml"):
        copy.release([], "2030-01-02")
    assert not copy.is_released("9.0.0")

    (copy.root / "pyproject.toml").write_text('[project]\nversion = "9.0.0"')
    names = copy.root / "infra/release/recorded/names.txt"
    grown = from_text(names.read_text()) | {"more": set_of(["ADDED"])}
    copy.release([recording.Part(names.name, lambda: grown)], "2030-01-02")
    assert "## 9.0.0 (2030-01-02)" in copy.changelog().text and list(copy.faults()) == []
    assert "ADDED" in names.read_text()
    with pytest.raises(Refused, match="never changes"):
        copy.write_log("9.0.0")
    (log.folder / "notes.json").write_text("{}")
    assert "9.0.0/notes.json is not" in "\n".join(copy.faults())

"""What has been released, and the digests that keep its records from changing."""

import hashlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infra.release import recording, stored_logs
from infra.release.changelog import Changelog
from infra.release.stored_logs import StoredLog
from tasktrail.domain.log.chain import FORMAT_VERSION


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Releases:
    root: Path = Path(__file__).parents[2]
    """The root folder of the checkout."""

    @property
    def _folder(self) -> Path:
        return self.root / "infra" / "release"

    @property
    def _pins_path(self) -> Path:
        return self._folder / "released.json"

    def _pins(self) -> Any:
        return json.loads(self._pins_path.read_text())

    def changelog(self) -> Changelog:
        return Changelog((self.root / "CHANGELOG.md").read_text())

    def log(self, version: str) -> StoredLog:
        return StoredLog(self._folder / "logs" / version)

    def is_released(self, version: str) -> bool:
        return version in self._pins()["logs"] or version in self.changelog().released()

    def faults(self) -> Iterator[str]:
        """Describes each change to the records of a release since it was released."""
        pins, changelog = self._pins(), self.changelog()
        for version in sorted(set(pins["logs"]) ^ set(changelog.released())):
            yield f"released.json and CHANGELOG.md disagree on whether {version} is released"
        pinned = {f"logs/{version}": digests for version, digests in pins["logs"].items()}
        for folder, digests in (pinned | {"recorded": pins["surface"]}).items():
            present = _digests(self._folder / folder)
            for name in sorted(digests.keys() | present.keys()):
                if digests.get(name) != present.get(name):
                    yield f"infra/release/{folder}/{name} is not as it was released; restore it"
        for folder in sorted((self._folder / "logs").iterdir()):
            if folder.is_dir() and folder.name not in (*pins["logs"], changelog.unreleased()):
                yield f"the log {folder.name} is of no version in CHANGELOG.md"

    def check_surface(self, parts: Sequence[recording.Part]) -> None:
        recording.check(parts, self._folder / "recorded", self.changelog())

    def write_log(self, version: str) -> None:
        if self.is_released(version):
            raise Refused(f"{version} is released, and the log of a release never changes")
        if version != self.changelog().unreleased():
            raise Refused(f"CHANGELOG.md has no heading '## {version} (unreleased)'")
        stored_logs.write(self.log(version).folder)

    def release(self, parts: Sequence[recording.Part], day: str) -> None:
        """Record the surface, pin it and the log, and date the changelog's unreleased section."""
        changelog = self.changelog()
        version = changelog.unreleased()
        if version is None:
            raise Refused("CHANGELOG.md has no heading such as '## 1.2.0 (unreleased)'")
        project = tomllib.loads((self.root / "pyproject.toml").read_text())["project"]
        if project["version"] != version:
            raise Refused(f"set the version in pyproject.toml to {version}")
        if faults := list(self.faults()):
            raise Refused("\n".join(faults))
        log = self.log(version)
        if not is_current(log):
            raise Refused(f"first run python -m infra.release log {version}")
        self.check_surface(parts)
        recording.record(parts, self._folder / "recorded")
        pins = self._pins()
        pins["surface"] = _digests(self._folder / "recorded")
        pins["logs"][version] = _digests(log.folder)
        self._pins_path.write_text(json.dumps(pins, indent=2) + "\n")
        (self.root / "CHANGELOG.md").write_text(changelog.with_release(day))


def is_current(log: StoredLog) -> bool:
    """Whether the log has the format and the event types that the current code writes."""
    if not log.folder.exists():
        return False
    stored_format = json.loads(log.export()[0])["format_version"]
    return (stored_format, log.notes()["events"]) == (FORMAT_VERSION, stored_logs.event_forms())


def _digests(folder: Path) -> dict[str, str]:
    files = sorted(folder.glob("[!.]*"))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}

"""CHANGELOG.md: which versions are released, and which breaks its unreleased section explains.

An entry is a list item. It explains a break if it has the broken thing's names in backticks, and
goes on with `**Upgrade:**` and a step.
"""

import re
from dataclasses import dataclass

from infra.release.breaks import Break

UPGRADE = "**Upgrade:**"

_HEADING = re.compile(r"^## (\d\S*)(.*)$", re.MULTILINE)
_ENTRY = re.compile(r"^- .*(?:\n+ +\S.*)*", re.MULTILINE)
_UNRELEASED = "(unreleased)"
_SETS_OF_NAMES = ("error ", "subjects", "HTTP routes", "monitoring paths", "variables", "limits")


@dataclass(frozen=True)
class Changelog:
    text: str

    def _sections(self) -> list[tuple[str, bool, str]]:
        """Each version, whether it is released, and its text."""
        _, *parts = _HEADING.split(self.text)
        triples = zip(parts[0::3], parts[1::3], parts[2::3], strict=True)
        return [(version, note.strip() != _UNRELEASED, body) for version, note, body in triples]

    def released(self) -> list[str]:
        return [version for version, is_released, _ in self._sections() if is_released]

    def unreleased(self) -> str | None:
        return next((version for version, released, _ in self._sections() if not released), None)

    def explains(self, broken: Break) -> bool:
        bodies = [body for _, is_released, body in self._sections() if not is_released]
        for entry in _ENTRY.findall("".join(bodies)):
            entry = " ".join(entry.split())
            step = entry.partition(UPGRADE)[2]
            code = "\n".join(re.findall(r"`([^`]+)`", entry))
            if re.search(r"\w", step) and all(_has(code, name) for name in names_of(broken)):
                return True
        return False

    def with_release(self, day: str) -> str:
        version = self.unreleased()
        return self.text.replace(f"## {version} {_UNRELEASED}", f"## {version} ({day})")


def names_of(broken: Break) -> list[str]:
    """What users call the broken thing, and the part of it that has changed."""
    owner = re.sub(r"^(command\.|query\.|event |module )|\.__init__$", "", broken.shape)
    owner = re.sub(r"^(Tool)?Context(?=\.|$)", "ctx", owner)
    if broken.member in (None, "return", "__init__"):
        return [owner]
    member = re.sub(r"^(is a |the event stream's filter |stream |\S+ may \w+ )", "", broken.member)
    if owner.startswith(_SETS_OF_NAMES) or member.startswith("TASKTRAIL_"):
        return [member]
    return [owner, member]


def sample_entry(broken: Break) -> str:
    owner, *member = (f"`{name}`" for name in names_of(broken))
    return f"- {' of '.join([*member, owner])} {broken.change}, so that … {UPGRADE} …"


def _has(code: str, name: str) -> bool:
    """In any case, so that `client.jobs.spawn` names `Jobs.spawn`."""
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code, re.IGNORECASE))

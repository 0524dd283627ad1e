"""The public surface is what has been recorded of it."""

import pytest

from infra.release import recording
from infra.release.surface import from_text, set_of, to_text


@pytest.mark.parametrize("part", recording.PARTS, ids=lambda part: part.path.stem)
def test_nothing_is_broken_and_every_addition_is_recorded(part):
    is_recorded = part.present() == part.recorded()
    assert is_recorded, "nothing is broken; record the additions: python -m infra.release surface"


@pytest.mark.parametrize("part", recording.PARTS, ids=lambda part: part.path.stem)
def test_a_recorded_surface_is_read_without_loss(part):
    assert to_text(from_text(part.recorded()), part.abbreviations()) == part.recorded()


def test_an_addition_is_recorded_and_then_protected(tmp_path):
    names = {"colours": ["red"], "sizes": ["small"]}
    parts = [
        recording.Part(tmp_path / kind, lambda kind=kind: {kind: set_of(names[kind])})
        for kind in names
    ]
    recording.record(parts)
    names["sizes"] = ["small", "large"]
    recording.record(parts)
    recorded = [part.recorded() for part in parts]

    names |= {"colours": ["red", "green"], "sizes": ["small"]}
    with pytest.raises(recording.Broken, match="sizes > large is gone"):
        recording.record(parts)
    assert [part.recorded() for part in parts] == recorded

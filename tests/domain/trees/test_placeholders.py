import pytest

from tasktrail.domain.trees import placeholders

ID = "A" * 43
MARK = f"{{{{_t:{ID}}}}}"


@pytest.mark.parametrize(
    "text",
    [
        "a FILL b FILL",
        "`KEEP` FILL",
        "`` ` KEEP `` FILL",
        "a lone ` FILL",
        "```\nKEEP\n```\nFILL",
        "~~~py\r\nKEEP\r\n```\r\nKEEP\r\n~~~\r\nFILL",
        "FILL\n```\nnever closed KEEP",
    ],
)
def test_a_placeholder_is_filled_in_outside_code(text):
    written = text.replace("KEEP", MARK).replace("FILL", MARK)
    assert placeholders.named(written) == [ID]
    assert placeholders.fill(written, {ID: {"b": 1}}) == (
        text.replace("KEEP", MARK).replace("FILL", '{"b":1}')
    )


def test_an_unknown_placeholder_stays_and_a_value_is_not_filled_again():
    assert placeholders.fill(MARK, {}) == MARK
    assert placeholders.fill(MARK, {ID: f"\\1 {MARK}"}) == f"\\1 {MARK}"

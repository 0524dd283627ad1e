"""Every page passes axe, in both themes, and fits a phone."""

import pytest

from infra.cli_process import ROOT
from infra.showcase import work

AXE = ROOT / "infra/console/node_modules/axe-core/axe.min.js"
HAS_SETTLED = "() => !document.getAnimations().some((one) => one.transitionProperty)"
VIOLATIONS = """async () => (await axe.run()).violations.flatMap(
    ({id, nodes}) => nodes.map((node) => `${id}: ${node.html.slice(0, 150)}`))"""


@pytest.mark.parametrize(("width", "theme"), [(1400, "light"), (390, "dark")])
def test_every_page_passes_axe_and_needs_no_sideways_scrolling(visitor, width, theme):
    admin = visitor("admin", viewport={"width": width, "height": 800}, color_scheme=theme)
    page, axe, problems = admin.page, AXE.read_text("utf-8"), []

    def check(name):
        if not page.evaluate("'axe' in window"):
            page.evaluate(axe)
        problems.extend(f"{name}: {one}" for one in page.evaluate(VIOLATIONS))
        if page.evaluate("document.documentElement.scrollWidth") > width:
            problems.append(f"{name} is too wide")

    for name, path in work.tour(admin.client, own=admin.name).items():
        admin.open(path)
        page.wait_for_function(HAS_SETTLED)
        assert page.locator("main .heading").count(), f"{name}: {admin.main.inner_text()}"
        check(name)
    admin.open("spend")
    admin.click("Set a budget")
    check("a dialog")
    admin.in_dialog("Go back")
    page.get_by_role("button", name="Sign out").click()
    check("signing in")
    assert problems == []

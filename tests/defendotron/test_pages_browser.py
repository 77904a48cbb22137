import pytest
from playwright.sync_api import expect

from defendotron import explore, report
from tests.browser import CHROMIUM, chromium

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@pytest.fixture(scope="module")
def base_url():
    explorer = explore()
    yield explorer.url
    explorer.close()


@pytest.fixture
def page(browser, base_url):
    """A page that must end with no script error, and with no request to anywhere else."""
    new_page, errors = browser.new_page(), []
    new_page.on("pageerror", errors.append)
    new_page.on(
        "request", lambda request: request.url.startswith((base_url, "file:", "data:")) or errors.append(request.url)
    )
    yield new_page
    new_page.close()
    assert not errors


def test_inference_view_intervention_cuts_edge(page, base_url):
    page.goto(base_url)
    page.get_by_label("do V=1").click()
    expect(page.locator("#answer")).to_contain_text("1 (0.664)")
    expect(page.locator("#answer")).to_contain_text("1 (0.6487)")
    expect(page.locator("path.cut")).to_have_count(1)
    page.reload()
    expect(page.locator("#answer")).to_contain_text('"P(H | do(V=1))"')
    page.go_back()
    expect(page.locator("path.cut")).to_have_count(0)


def test_inference_view_click_matches_reload(page, base_url):
    page.goto(base_url)
    for label, query in [("do V=1", "do(V=1))"), ("see S=0", "do(V=1), S=0)"), ("do V=1", "P(H | S=0)")]:
        page.get_by_label(label).click()
        expect(page.locator("#answer")).to_contain_text(query)
        clicked = page.evaluate_handle("document.getElementById('graph')")
        loaded = "async () => new DOMParser().parseFromString(await (await fetch(location)).text(), 'text/html')"
        assert clicked.evaluate("(a, b) => a.isEqualNode(b.getElementById('graph'))", page.evaluate_handle(loaded))


def test_inference_view_presets_show_fork_and_collider(page, base_url):
    page.goto(base_url)
    for preset, expected in [
        ("Fork", "1 (0.8)"),
        ("adds nothing", "1 (0.8)"),
        ("Explaining", "(0.8128)"),
        ("points to", "(0.9043)"),
    ]:
        page.get_by_role("link", name=preset).click()
        expect(page.locator("#answer")).to_contain_text(expected)


def test_inference_view_keyboard_keeps_focus(page, base_url):
    page.goto(base_url)
    page.get_by_label("see S=0").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#answer")).to_contain_text("P(H | S=1)")
    expect(page.get_by_label("see S=1")).to_be_focused()


def test_decision_view_sliders_update_vpi(page, base_url):
    page.goto(f"{base_url}decide?source=audience")
    expect(page.locator(".metrics dd")).to_have_text(["$5.00", "$7.50", "$2.50"])
    page.get_by_role("slider").first.fill("0.2")
    expect(page.locator(".metrics dd")).to_have_text(["$6.80", "$7.80", "$1.00"])
    page.get_by_label("Click=yes", exact=True).fill("20")
    expect(page.locator(".metrics dd")).to_have_text(["$13.60", "$15.60", "$2.00"])
    page.locator("select[name='see:Age']").select_option("old")
    expect(page.locator("h1")).to_contain_text("choose Ad=B. The expected utility is 14.")


def test_counterfactual_view_follows_evidence(page, base_url):
    page.goto(f"{base_url}?source=afterschool")
    expect(page.locator("h1")).to_contain_text("Y would have been 26.")
    page.locator("input[name='see:Y']").fill("0")
    expect(page.locator("h1")).to_contain_text("Y would have been 28.")
    expect(page.locator(".twins")).to_contain_text("U_Y = -10")


def test_views_narrow_screen_do_not_overflow(page, base_url):
    page.set_viewport_size({"width": 360, "height": 700})
    for url in ("see?source=oil&do:Test=yes", "decide?source=adbot", "twin?source=afterschool"):
        page.goto(base_url + url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_report_opens_from_disk_and_prints(page, tmp_path):
    report("audience", decision="Ad", utility="Click: no=0, yes=10", out=tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("h1")).to_contain_text("tied with Ad=B")
    expect(page.locator("svg")).to_be_visible()
    assert page.pdf().count(b"/Type /Page\n") in (1, 2)

"""The page, in Chromium, offline."""

import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from support.runs import make_run, save

from textclf_tasks import PromptPlan, load_task
from textclf_tasks.cli.main import main
from textclf_tasks.spec.catalog import suite

pytestmark = pytest.mark.slow

HOSTILE = "<!--<script><b>&#score=1 <img src=x>"
LONG = "an-organisation-with-a-very-long-model-name-instruct-v0.2"
PHONE = {"width": 390, "height": 664}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def written(folder, runs):
    save(folder / "runs", *runs)
    assert main(["report", str(folder / "runs"), "--output", str(folder)]) == 0
    return (folder / "index.html").as_uri()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    runs = [
        make_run(name, score, shots=shots, seed=seed)
        for name, score in ((HOSTILE, 0.6), (LONG, 0.09), ("best", 0.9))
        for shots, seed in ((0, 1), (2, 1), (2, 2))
    ]
    runs.append(make_run("best", 0.88, shots=2, sampler="random"))
    return written(tmp_path_factory.mktemp("demo"), runs)


@pytest.fixture(scope="module")
def six_tasks(real_data, tmp_path_factory):
    pairs = ((LONG, 0.9), ("other", 0.5))
    runs = [make_run(*pair, task, limit=40) for pair in pairs for task in suite()]
    runs.append(make_run("other", 0.5, "textclf_trec_fine"))
    return written(tmp_path_factory.mktemp("suite"), runs)


@pytest.fixture
def page(browser):
    context = browser.new_context(offline=True, viewport=PHONE, color_scheme="dark")
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.set_default_timeout(10_000)
    page, kind = context.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: kind.append(problem))
    page.on("request", lambda request: "index.html" in request.url or kind.append(request.url))
    yield page
    assert not kind
    context.close()


def names(page):
    return page.locator("#board tbody").first.locator("th").all_inner_texts()


def test_it_opens_with_the_answer_and_its_controls_survive_a_reload(page, demo):
    page.goto(demo)
    assert page.inner_text("#verdict").startswith("On Demo, best is first with 90.0, but is not")
    assert "could come by chance" in page.inner_text("#board")
    assert names(page) == ["best", "best [random shots]", HOSTILE, LONG]
    assert "drawn whatever their classes" in page.inner_text("#overview")
    page.get_by_label("Shots", exact=False).first.select_option("0-shot")
    page.locator("#model").fill("B")
    for order in ("descending", "ascending"):
        page.locator("#board thead a").press("Enter")
        page.wait_for_selector(f"[aria-sort={order}] a:focus")
    page.reload()
    assert names(page) == [HOSTILE, "best"]
    assert "lead of 30.0" in page.inner_text("#verdict")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 26)"


def test_every_link_leads_to_a_file(page, demo):
    page.goto(demo)
    links = page.locator("#files a, #plots a").evaluate_all("links => links.map(link => link.href)")
    files = [Path(unquote(urlsplit(link).path)) for link in links]
    assert {".csv", ".tex", ".md", ".json", ".svg"} == {file.suffix for file in files}
    assert all(file.is_file() for file in files)


def test_a_score_opens_its_runs_prompt_mistakes_and_command(page, demo):
    page.goto(demo)
    page.get_by_role("link", name="60.0").click()
    page.get_by_role("link", name="seed 2").click()
    page.wait_for_selector("[aria-current]:text('seed 2')")
    page.reload()
    assert page.inner_text("#score h2").startswith(f"{HOSTILE}: 60.0")
    plan = PromptPlan(load_task("textclf_demo"), shots=2, seed=2)
    assert page.text_content("#prompt") == plan.requests(plan.items[0])[0].context
    mistakes = page.locator("#mistakes .text").all_inner_texts()
    assert len(mistakes) == 8
    assert set(mistakes) <= {item.text for item in plan.items[60:]}
    page.get_by_role("button", name="Copy").click()
    page.wait_for_selector("button:text('Copied')")
    assert "--shots=2" in page.inner_text("#command")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#command")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.get_by_role("link", name="The leaderboard").click()
    page.wait_for_selector("#board a:focus:text('60.0')")


def test_fifty_classes_have_their_most_confused_pairs(page, six_tasks):
    page.goto(six_tasks)
    page.locator("#task").select_option("textclf_trec_fine")
    page.get_by_role("link", name="50.0").click()
    assert page.get_by_role("group", name="Most confused pairs").locator("tbody tr").count() == 8


def test_on_a_phone_the_winner_is_on_the_first_screen_and_focus_stays_in_view(page, six_tasks):
    page.goto(six_tasks)
    assert page.locator("#board thead th").nth(1).inner_text().startswith("Suite mean")
    assert page.inner_text("#verdict").startswith(f"Over the six tasks, {LONG} leads")
    box = page.locator("#board td a").first.bounding_box()
    assert box["x"] + box["width"] <= PHONE["width"]
    assert box["y"] + box["height"] <= PHONE["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    is_seen = """() => {
        const box = document.activeElement.getBoundingClientRect();
        return [box.left + 1, box.right - 1].every(x => document.activeElement.contains(
            document.elementFromPoint(x, box.top + box.height / 2)));
    }"""
    page.locator("#board thead a").first.focus()
    for key in ["Tab"] * 18 + ["Shift+Tab"] * 18:
        page.keyboard.press(key)
        assert page.evaluate(is_seen)


def test_legends_are_not_cut_off(page, demo):
    page.goto(demo)
    boxes = [each.bounding_box() for each in page.locator(".legend li, figure svg").all()]
    assert len(boxes) > 4
    assert all(0 <= box["x"] <= PHONE["width"] - box["width"] for box in boxes)

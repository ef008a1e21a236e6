"""The page, in Chromium, offline."""

import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from support.runs import make_run, save, trained_run

from textclf_tasks import PromptPlan, load_task
from textclf_tasks.cli.main import main
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.spec.catalog import suite

pytestmark = pytest.mark.slow

HOSTILE = "<!--<script><b>&#score=1 <img src=x>"
LONG = "an-organisation-with-a-very-long-model-name-instruct-v0.2"
PHONE, DESKTOP = {"width": 390, "height": 664}, {"width": 1280, "height": 800}
EACH_WIDTH = pytest.mark.parametrize(
    "page", [PHONE, DESKTOP], ids=["phone", "desktop"], indirect=True
)
ITEMS = PromptPlan(load_task("textclf_demo")).items


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def written(folder, runs, *flags):
    save(folder / "runs", *runs)
    assert main(["report", str(folder / "runs"), "--output", str(folder), *flags]) == 0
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
    runs += [make_run("other", 0.5, f"textclf_{task}_fine", limit=200) for task in ("trec", "20ng")]
    runs.append(make_run("a third", 0.95, "textclf_sst2", limit=40))
    return written(tmp_path_factory.mktemp("suite"), runs)


@pytest.fixture
def page(browser, request):
    size = getattr(request, "param", PHONE)
    context = browser.new_context(offline=True, viewport=size, color_scheme="dark")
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
    assert page.inner_text("#verdict").startswith("On Demo with 2 shots, best is first with")
    assert "could come by chance (uncorrected p" in page.text_content("#reading")
    assert names(page) == ["best", "best [random shots]", HOSTILE, LONG]
    assert "drawn whatever their classes" in page.text_content("#method")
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
    links = page.locator("#files a").evaluate_all("links => links.map(link => link.href)")
    files = [Path(unquote(urlsplit(link).path)) for link in links]
    assert {".csv", ".tex", ".md", ".json", ".svg", ".pdf"} == {file.suffix for file in files}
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
    assert len(mistakes) == 20
    page.get_by_role("button", name="Show more (20 left)").press("Enter")
    assert page.locator("#mistakes li").nth(20).evaluate("item => item === document.activeElement")
    mistakes = page.locator("#mistakes .text").all_inner_texts()
    assert sorted(mistakes) == sorted(item.text for item in plan.items[60:])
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
    assert page.inner_text("#verdict").startswith(f"Over the six tasks with no shots, {LONG} leads")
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


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    scores = {"7": 0.9, "big chat": 0.88, "weak": 0.5}
    runs = [make_run(name, score, shots=k) for name, score in scores.items() for k in (0, 2)]
    runs.append(trained_run("svm", 0.85))
    sizes = {"7": 10**9, "big chat": 10**8, "weak": 10**6, "svm": 10**4}
    runs = [replace(run, details=RunDetails(sizes[run.model.name])) for run in runs]
    return written(tmp_path_factory.mktemp("priced"), runs)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@EACH_WIDTH
def test_it_opens_with_one_table_and_one_plot_and_the_keyboard_opens_the_rest(page, priced):
    page.goto(priced)
    assert [page.locator(f"{each}:visible").count() for each in ("table", "figure")] == [1, 1]
    assert "with 2 shots" in page.inner_text("#verdict") and fits(page)
    assert "is svm (all data), at 10k. It may lose up to" in page.inner_text(".cheapest")
    for summary in page.locator("summary").all():
        summary.press("Enter")
    assert "Scored by accuracy" in page.inner_text("#method") and fits(page)


@EACH_WIDTH
def test_a_system_keeps_its_colour_and_each_plot_has_intervals(page, priced):
    def keys():
        rows = page.locator("#plot .rows [data-name]").all()
        return {each.text_content(): each.get_attribute("color") for each in rows}

    page.goto(priced)
    over_shots = keys()
    assert page.locator("#plot .interval").count() == 6
    page.locator("#choose-plot").press("ArrowDown")
    page.wait_for_selector("#plot svg:has-text('Parameters')")
    assert keys().items() > over_shots.items() and len(set(keys().values())) == 4
    assert page.locator("#plot .interval").count() == 4
    page.keyboard.press("ArrowDown")
    page.wait_for_selector("#plot svg:has-text('may be the best')")
    assert page.locator("#choose-plot:focus").count() == 1 and fits(page)


@EACH_WIDTH
def test_rows_are_filtered_by_words_in_any_order(page, priced):
    page.goto(priced)
    page.locator("#model").press_sequentially("CHAT  big")
    assert names(page) == ["big chat"]
    assert page.locator("#plot .rows [data-name]").all_text_contents() == ["big chat"]
    assert page.locator("#plot .interval").count() == 2


def test_a_line_with_no_colour_gets_its_key_and_intervals_when_it_is_sought(page, tmp_path):
    named = [f"{'odd' if n % 2 else 'model'} {n}" for n in range(10)]
    runs = [make_run(name, 0.3 + n / 20, shots=k) for n, name in enumerate(named) for k in (0, 2)]
    page.goto(written(tmp_path, runs))
    keys = page.locator("#plot .rows [data-name]:not([display])")
    assert keys.count() == 8 and "model 0" not in keys.all_text_contents()
    page.locator("#model").press_sequentially("0")
    assert keys.all_text_contents() == ["model 0"]
    assert page.locator("#plot .interval:not([display])").count() == 2
    key, frame = keys.bounding_box(), page.locator("#plot svg").bounding_box()
    assert frame["y"] < key["y"] < frame["y"] + frame["height"] - key["height"]
    page.fill("#model", "odd")
    colours = keys.evaluate_all("all => all.map(each => getComputedStyle(each).color)")
    assert len(set(colours)) == 5


def test_long_and_wide_names_stay_whole_and_inside_the_plot(page, tmp_path):
    names = [f"{'Meta-Llama-3.1-70B-' * 2}{each}{'-checkpoint-final' * 2}" for each in "AB"]
    names += ["W" * 40, "\u6a21\u578b" * 25]
    page.goto(written(tmp_path, [make_run(name, 0.5) for name in names]))
    texts, frame = page.locator("#plot .rows text"), page.locator("#plot svg").bounding_box()
    assert sorted(texts.all_text_contents()) == sorted(names)
    boxes = [each.bounding_box() for each in texts.all()]
    assert max(box["x"] + box["width"] for box in boxes) <= frame["x"] + frame["width"]


@EACH_WIDTH
def test_two_systems_show_their_test_and_the_items_on_which_they_differ(page, priced):
    page.goto(priced)
    page.get_by_role("link", name="Compare two systems").press("Enter")
    page.wait_for_selector("h2:focus")
    assert page.inner_text("#test b") == "7 \u2212 big chat"
    assert "uncorrected p" in page.inner_text("#test")
    assert page.locator("#differing .text").all_inner_texts() == [e.text for e in ITEMS[88:90]]
    page.locator("#choose-b").press("ArrowDown")
    page.wait_for_selector("#wins:has-text('Only 7 is right on 40, and only weak on 0')")
    assert "They differ: a gap of 40.0" in page.inner_text("#test")
    assert ", corrected p < 0.001" in page.inner_text("#test")
    page.keyboard.press("ArrowDown")
    page.wait_for_selector("#test:has-text('svm (all data)')")
    page.reload()
    assert page.locator("#differing li").count() == 5 and fits(page)
    page.get_by_role("link", name="The leaderboard").press("Enter")
    page.wait_for_selector("#further a:focus")


@EACH_WIDTH
def test_the_items_that_nearly_all_miss(page, priced):
    page.goto(priced)
    page.get_by_role("link", name="nearly all systems miss").press("Enter")
    page.wait_for_selector("#hard")
    assert page.locator("#hard .text").all_inner_texts() == [item.text for item in ITEMS[90:]]
    assert f"Gold: {ITEMS[90].label}. 3 of 3 miss it, and 3 say" in page.inner_text("#hard")
    assert fits(page)


@EACH_WIDTH
def test_a_fully_trained_baseline_is_not_called_zero_shot(page, priced):
    page.goto(f"{priced}#view=0-shot")
    page.get_by_role("link", name="85.0").press("Enter")
    page.wait_for_selector("#mistakes")
    assert "0-shot" not in page.inner_text("#score")
    assert "trained on all the data" in page.inner_text("#score")


@EACH_WIDTH
@pytest.mark.parametrize("task", ["trec", "sst1", "20ng"])
def test_the_confusion_matrix_is_whole(page, six_tasks, task):
    page.goto(f"{six_tasks}#score=other&on=textclf_{task}")
    frame = page.get_by_role("group", name="Confusion matrix")
    assert frame.evaluate("frame => frame.scrollWidth <= frame.clientWidth")


def test_without_texts_the_lists_name_the_items(page, tmp_path):
    address = written(tmp_path, [make_run("a", 0.9, shots=2)], "--no_texts")
    page.goto(f"{address}#score=a&on=textclf_demo")
    assert ITEMS[-1].id in page.inner_text("#mistakes") and not page.locator("#prompt").count()


def test_legends_are_not_cut_off(page, demo):
    page.goto(demo)
    boxes = [each.bounding_box() for each in page.locator("#plot .rows text, #plot svg").all()]
    assert len(boxes) > 4
    assert all(0 <= box["x"] <= PHONE["width"] - box["width"] for box in boxes)


def test_the_best_system_is_named_with_its_cost_when_it_is_the_cheapest(page, tmp_path):
    sizes = {"small": (0.9, 10**6), "large": (0.5, 10**9)}
    runs = [replace(make_run(n, s), details=RunDetails(size)) for n, (s, size) in sizes.items()]
    page.goto(written(tmp_path, runs))
    page.locator("#task").select_option("textclf_demo")
    assert "as good as the best, small, at 1M." in page.inner_text(".cheapest")


def test_changing_the_task_keeps_both_systems(page, six_tasks):
    page.goto(f"{six_tasks}#page=pair&on=textclf_trec")
    page.locator("#choose-on").select_option("textclf_sst2")
    page.wait_for_url("**on=textclf_sst2**")
    assert page.inner_text("#test b") == f"{LONG} \u2212 other"


def test_only_ranked_systems_count_towards_the_items_that_all_miss(page, tmp_path):
    constant = replace(make_run("majority", 1), model=Model("majority", "baseline"))
    runs = [make_run("a", 0.8), make_run("b", 0.9), constant, trained_run("svm", 1)]
    page.goto(written(tmp_path, runs) + "#page=hard&on=textclf_demo")
    assert page.locator("#hard .text").all_inner_texts() == [item.text for item in ITEMS[90:]]


def test_a_link_opens_the_same_score_once_there_are_more_shot_counts(page, tmp_path):
    page.goto(written(tmp_path, [make_run("a", 0.6, shots=2)]))
    link = page.get_by_role("link", name="60.0").evaluate("link => link.href")
    written(tmp_path, [make_run("a", 0.9, shots=4)])
    page.goto(link)
    page.reload()
    assert page.inner_text("#score h2").startswith("a: 60.0")
    assert page.locator("#missing").is_hidden()


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("view=8-shot&score=best&on=textclf_demo", "the view \u201c8-shot"),
        ("score=best&on=textclf_trec", "the task textclf_trec"),
        ("score=gone&on=textclf_demo", "a score for gone"),
    ],
)
def test_a_link_to_what_is_missing_says_so_and_opens_no_other_score(page, demo, asked, said):
    page.goto(f"{demo}#{asked}")
    assert said in page.inner_text("#missing") and page.locator("#score").is_hidden()
    page.get_by_role("link", name="60.0").click()
    page.wait_for_selector("#missing", state="hidden")


def test_long_class_names_stay_in_their_cells_of_the_matrix(page, six_tasks):
    page.goto(f"{six_tasks}#score=other&on=textclf_20ng_fine")
    page.get_by_role("link", name="confusion matrix").click()
    page.wait_for_selector("h3:focus:text('Confusion matrix')")
    page.reload()
    assert 0 <= page.locator("#matrix").bounding_box()["y"] < PHONE["height"]
    spills = """cells => cells.filter(cell => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        const [inner, outer] = [text, cell].map(each => each.getBoundingClientRect());
        return inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
    }).length"""
    assert page.locator(".matrix th").evaluate_all(spills) == 0
    assert "comp.sys.ibm.pc.hardware" in page.inner_text(".matrix tbody") and fits(page)


def test_a_matrix_of_fifty_classes_is_said_to_be_left_out(page, six_tasks):
    page.goto(f"{six_tasks}#score=other&on=textclf_trec_fine")
    assert "50 classes is too large" in page.inner_text("#matrix + p")


def test_the_last_column_of_the_exposure_table_shows_whole(real_data, page, tmp_path):
    runs = [make_run(LONG, 0.8, "textclf_sst2", limit=100, split=s) for s in ("train", "test")]
    page.goto(written(tmp_path, runs))
    page.get_by_text("Signs of training").click()
    frame = page.get_by_role("group", name="Signs of training")
    frame.evaluate("frame => frame.scrollLeft = 9999")
    name, *_, last = (each.bounding_box() for each in frame.locator("tbody tr > *").all())
    assert name["x"] + name["width"] <= last["x"] + 1 <= PHONE["width"] - last["width"]


@pytest.mark.parametrize("page", [DESKTOP], indirect=True)
def test_all_six_tasks_fit_a_desktop(page, six_tasks):
    page.goto(six_tasks)
    cells = page.locator("#board tbody tr").first.locator("td")
    frame, last = page.locator("#board").bounding_box(), cells.nth(6).bounding_box()
    assert last["x"] + last["width"] <= frame["x"] + frame["width"]

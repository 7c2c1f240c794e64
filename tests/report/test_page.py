"""The page and MLflow's UI, in Chromium."""

import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import DEMO, need, read_jsonl, write_jsonl
from services import mlflow_server
from studies import HOSTILE, report_in

from medqa_exp import evaluate
from medqa_exp.tracking.connection import runs_page

pytestmark = pytest.mark.xdist_group("report")

# Each cell that has text and is hidden, or lies beyond the edge.
LOST = """() => [...document.querySelectorAll("td, .headline")].filter((cell) => {
  const box = cell.getBoundingClientRect();
  const fits = box.width && box.left >= 0 && box.right <= innerWidth + 1;
  const whole = cell.scrollWidth <= cell.clientWidth + 1;
  return cell.textContent.trim() && !cell.closest(".explorer") && !(fits && whole);
}).map((cell) => cell.textContent)"""
# WCAG's contrast ratio of each text, label and control, on the colours that lie under it.
CONTRASTS = """() => {
  const parse = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
  const behind = (element) => {
    if (!element) return [255, 255, 255];
    const [r, g, b, a] = parse(getComputedStyle(element).backgroundColor);
    return behind(element.parentElement).map((x, i) => a * [r, g, b][i] + (1 - a) * x);
  };
  const linear = (x) => (x <= 10.31 ? x / 3294.6 : ((x / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const hasText = (x) => [...x.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return [...document.querySelectorAll("body :not(script)")]
    .filter((x) => x.checkVisibility() && (hasText(x) || x.matches("select, input")))
    .flatMap((x) => [null, "::before"].map((part) => {
      const pair = [light(parse(getComputedStyle(x, part).color)), light(behind(x))];
      return [Math.max(...pair) / Math.min(...pair), x.outerHTML.slice(0, 80)];
    }));
}"""


@pytest.fixture(scope="module")
def pages(study, two_exams, tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        report_in(study[0], "--experiment", "medqa", "--html", folder / "study.html")
        report_in(two_exams, "--with-questions", "--html", folder / "exams.html")
        shutil.copy(empty_store, ".")
        key = [x["answer_idx"] for x in read_jsonl(DEMO / "test.jsonl")]
        unsure = ["I don't know.", "I don\u2019t know."] * 2
        for name, replies in {"a": unsure + key[4:], "b": [key[1], *key[1:]]}.items():
            lines = [{"item_id": f"demo-test-{n:04}", "reply": x} for n, x in enumerate(replies)]
            keys = {"model.id": write_jsonl(f"{name}.jsonl", lines), "cache.dir": "cache"}
            keys["model.label"] = f"a-publisher/a-family-of-models-70B-Instruct-{name}"
            evaluate("saved", "cot", dataset="demo", subset="full", overrides=keys)
        report_in(folder, "--with-questions", "--html", folder / "declining.html")
    return folder


@pytest.fixture(scope="module")
def window(browser):
    """Offline. A blank tab keeps it open, since a new window costs as much as a visit."""
    with browser.new_context(offline=True) as context:
        context.new_page()
        yield context


@pytest.fixture
def visit(pages, window):
    """The page must ask for no other file, and raise no error or dialog."""
    events, tabs = [], []

    def call(name, width=1280, height=720, color_scheme="light"):
        page, url = window.new_page(), (pages / f"{name}.html").as_uri()
        tabs.append(page)
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=color_scheme)
        page.on("request", lambda request: request.url == url or events.append(request))
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda what: events.append(what))
        page.goto(url)
        return page

    yield call
    for page in tabs:
        page.close()
    assert events == []


def test_the_tables_and_their_plots(visit):
    page = visit("study")
    assert page.title() == "medqa_exp report"
    assert page.locator(".board td", has_text=HOSTILE).count() == 3
    dots = [dot.bounding_box()["x"] for dot in page.locator(".board circle").all()]
    assert len(dots) == 11
    assert dots == sorted(dots, reverse=True) != sorted(dots)
    assert page.locator(".heat td:not(.name)").count() == 9
    assert page.locator(".comparisons .interval").count() == 12
    assert page.locator(".letters .shares").count() == 10
    assert "holds the text" not in page.locator("header").inner_text()


@pytest.mark.parametrize(("width", "height"), [(390, 844), (1280, 720)])
def test_the_first_screen_says_who_leads_and_whether_the_prompt_matters(visit, width, height):
    headline = visit("study", width, height).locator(".headline")
    box = headline.bounding_box()
    assert box["y"] + box["height"] < height
    assert all(x in headline.inner_text() for x in (" leads ", "The prompt "))


@pytest.mark.parametrize("name", ["study", "exams"])
@pytest.mark.parametrize("width", [390, 981, 1024, 1200])
def test_nothing_lies_beyond_the_screen(visit, name, width):
    page = visit(name, width)
    page.locator(".found summary").first.click()
    page.locator(".opened").wait_for()
    assert page.evaluate(LOST) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("name", ["study", "exams"])
def test_on_a4_every_verdict_is_printed(visit, name):
    need(shutil.which("pdftotext"), "pdftotext is missing")
    page = visit(name, 703)  # A4 less the margins
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate(LOST) == []
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    page.pdf(path="page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "page.pdf", "-"], text=True)
    shown = page.locator("body").inner_text()
    for word in ("inconclusive", "baseline"):
        assert printed.count(word) >= shown.count(word) > 1


@pytest.mark.parametrize("name", ["study", "exams"])
@pytest.mark.parametrize("width", [390, 1280])
def test_both_themes_have_contrast(visit, name, width):
    backgrounds = set()
    for theme in ("light", "dark"):
        page = visit(name, width, color_scheme=theme)
        page.locator(".found summary").first.click()
        page.locator(".opened").wait_for()
        ratios = page.evaluate(CONTRASTS)
        assert len(ratios) > 300
        assert [x for x in ratios if x[0] < 4.5] == []
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_the_explorer(visit):
    from playwright.sync_api import expect

    page, question = visit("exams"), read_jsonl(DEMO / "train.jsonl")[2]
    assert "holds the text of the questions" in page.locator("header").inner_text()
    board = page.locator("section", has=page.locator("h2", has_text="own.jsonl, 20"))

    def found():
        return [
            int(x[11:15]) for x in board.locator(".found > details > summary").all_inner_texts()
        ]

    assert found() == list(range(20))
    board.locator(".comparisons tbody", has_text=HOSTILE).locator("a").last.click()
    expect(board.get_by_role("status")).to_contain_text("3 of 20 questions")
    assert found() == [2, 3, 4]
    board.get_by_label("Slice").select_option("subject: " + "x" * 90)
    assert found() == [2, 4]
    board.get_by_label("Text, reply or id").fill(question["options"]["B"].upper())
    assert found() == [2]
    opened = board.locator(".opened")
    expect(opened.locator("li.right")).to_have_text(question["answer"] + " (the key)")
    expect(opened.locator(".text").first).to_contain_text(f"</script><!-- {HOSTILE}")
    row = opened.locator("tbody", has_text="good")
    row.locator("summary").click()
    expect(row).to_contain_text(f"{question['answer_idx']}, right")
    expect(row.locator(".thinking")).to_have_text("Thought 2 <img src=x onerror=alert(1)>")
    board.get_by_role("button", name="Clear").click()
    expect(board.get_by_role("status")).to_have_text("20 of 20 questions")
    board.get_by_label("Slice").select_option("suspect keys")
    assert found() == [0]


def test_it_shows_each_runs_choice_and_confidence_without_any_text(visit, study, pages):
    from playwright.sync_api import expect
    from scipy.special import softmax

    page, line = visit("study"), study[1]["b", "numbers"].predictions[0]
    assert page.locator(".found > details").count() == 25
    page.get_by_role("button", name="Show more").click()
    assert page.locator(".found > details").count() == 32
    page.get_by_label("Id", exact=True).fill(line["item_id"])
    row = page.locator(".opened tbody", has_text="b/checkpoint-500, numbers")
    expect(row).to_contain_text(f"probability {softmax(line['scores']).max():.2f}")
    expect(row.locator(".right, .wrong")).to_contain_text(line["prediction"])
    assert read_jsonl(DEMO / "test.jsonl")[0]["answer"] not in Path(pages, "study.html").read_text()


def listed(page):
    return [int(x[10:14]) for x in page.locator(".found > details > summary").all_inner_texts()]


def test_a_warning_lists_its_questions_and_the_search_covers_replies(visit):
    from playwright.sync_api import expect

    page = visit("declining")
    page.locator(".board").get_by_role("link", name="List these questions").first.click()
    expect(page.get_by_role("status")).to_have_text("4 of 32 questions")
    assert listed(page) == [0, 1, 2, 3]
    page.get_by_role("button", name="Clear").click()
    for typed in ("DON'T know", "don\u2019t know"):
        page.get_by_label("Text, reply or id").fill(typed)
        assert listed(page) == [0, 1, 2, 3]


def test_back_brings_the_filters_with_their_list(visit):
    from playwright.sync_api import expect

    page = visit("declining")
    page.get_by_label("Wrong").select_option("all")
    chosen = listed(page)
    page.locator(".board").get_by_role("link", name="List these questions").first.click()
    expect(page.get_by_label("Wrong")).to_have_value("")
    for step in (page.go_back, page.reload):
        step()
        expect(page.get_by_label("Wrong")).to_have_value("all")
        assert listed(page) == chosen == [0]


def test_show_more_keeps_the_keyboards_place(visit):
    page = visit("declining")
    page.get_by_role("button", name="Show more").press("Enter")
    assert page.evaluate("document.activeElement.textContent").startswith("demo-test-0025")


def test_a_phone_shows_the_questions_the_plots_and_which_run_is_which(visit):
    page = visit("declining", 390)
    assert page.locator(".found .start").first.bounding_box()["width"] > 300
    assert [x.is_visible() for x in page.locator(".board circle").all()] == [True] * 2
    assert page.locator(".board .aside").first.locator("td[data-label]:visible").count() == 2
    *_, first, second = page.get_by_label("Right").locator("option").all_inner_texts()
    assert first[:30] != second[:30]


def test_a_laptop_shows_tables_and_several_boards_have_an_overview(visit):
    page = visit("exams", 1024)
    assert page.locator(".board thead").first.bounding_box()["height"] > 10
    lines = page.locator(".overview tbody").all_inner_texts()
    assert ["good leads" in line for line in lines] == [True, True]
    page.locator(".overview a").last.click()
    assert -1 < page.locator("#board-2 h2").bounding_box()["y"] < 100


def test_comparing_two_runs_in_mlflows_ui(study, browser):
    from playwright.sync_api import expect

    pair = [study[1]["b", prompt] for prompt in ("reference", "numbers")]
    with mlflow_server(study[0]) as url:
        page = browser.new_page(viewport={"width": 1600, "height": 1200})
        page.set_default_timeout(60_000)
        page.goto(runs_page(url, "1", "params.model = 'b/checkpoint-500'"))
        expect(page.get_by_text("demo-test (32)").first).to_be_visible(timeout=60_000)
        own = [x for (model, _), x in study[1].items() if model == "b"]
        tops = {x.name: page.get_by_text(x.name, exact=True).bounding_box()["y"] for x in own}
        assert page.get_by_text("demo-test (32)").count() == 3
        shown = [x.accuracy for x in sorted(own, key=lambda x: tops[x.name])]
        assert shown == sorted(shown, reverse=True)
        for result in pair:
            name = page.get_by_text(result.name, exact=True)
            page.get_by_role("row").filter(has=name).get_by_role("checkbox").first.click()
        page.get_by_role("button", name="Compare", exact=True).click()
        expect(page.get_by_text("Comparing 2 Runs")).to_be_visible(timeout=60_000)
        for text in (pair[0].mlflow_run_id, pair[1].mlflow_run_id, "prompt.marks"):
            expect(page.get_by_text(text).first).to_be_attached(timeout=60_000)
        page.goto(f"{url}/#/experiments/1/runs/{study[1]['c', 'numbers'].mlflow_run_id}")
        expect(page.get_by_text(f"32 demo questions: {HOSTILE}, zero_shot")).to_be_attached(
            timeout=60_000
        )
        page.close()

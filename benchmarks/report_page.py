"""The report of 50 runs on 1,273 made-up questions: making its page, and using it in Chromium."""

import json
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from measuring import measure, report, report_machine
from playwright.sync_api import sync_playwright

RUNS, QUESTIONS = 50, 1273
# Each action ends when the browser has drawn its outcome.
TIMED = """async (source) => {
  const began = performance.now();
  await new Function("page", source)(document);
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - began;
}"""
ACTIONS = {
    "filter": """const form = page.querySelector("form");
        form.elements.text.value = "test-0"; form.elements.wrong.selectedIndex = 5;
        form.dispatchEvent(new Event("input"));""",
    "open": """const one = page.querySelector(".found details"); one.open = true;
        return new Promise((done) => one.addEventListener("toggle", done));""",
}


def fill(folder):
    """Questions of 800 characters, and replies of 2,000."""
    rng = random.Random(0)

    def write(name, records):
        (folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))

    def words(count):
        return " ".join(f"finding {rng.randrange(10, 99)}," for _ in range(count // 12))

    options = {letter: f"Treatment {letter}" for letter in "ABCD"}
    asked = {"options": options, "answer_idx": "B"}
    write(
        "exam.jsonl",
        (asked | {"question": words(800), "subject": f"s{n % 4}"} for n in range(QUESTIONS)),
    )
    thoughts = [words(2000) for _ in range(QUESTIONS)]
    for run in range(RUNS):
        letters = rng.choices("ABCD", [1, 3 + run / 3, 1, 1], k=QUESTIONS)
        replies = (
            {"item_id": f"files-test-{n:04}", "reply": f"<think>{thoughts[n]}</think>Answer: {x}"}
            for n, x in enumerate(letters)
        )
        write(f"m{run}.jsonl", replies)
    files = ",".join(f"m{run}.jsonl" for run in range(RUNS))
    grid = ("model=saved", f"model.id={files}", "protocol=cot", "subset=full", "cache.dir=cache")
    measure(
        "-m", "medqa_exp", "-m", *grid, "dataset=files", "dataset.test_file=exam.jsonl", cwd=folder
    )


def use(browser, path):
    page, began = browser.new_page(), time.perf_counter()
    page.goto(path.as_uri())
    page.locator(".found details").first.wait_for()
    seconds = {"load": time.perf_counter() - began}
    page.locator("form").scroll_into_view_if_needed()
    seconds |= {name: page.evaluate(TIMED, source) / 1000 for name, source in ACTIONS.items()}
    assert page.locator(".opened tbody").count() == RUNS
    page.close()
    return seconds


if __name__ == "__main__":
    report_machine()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        fill(folder := Path(scratch))
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for flags in ((), ("--with-questions",)):
            made = measure("-m", "medqa_exp", "report", "--html", "r.html", *flags, cwd=folder)
            uses = [use(browser, folder / "r.html") for _ in range(3)]
            times = (f"{x} {statistics.median(one[x] for one in uses):.2f} s" for x in uses[0])
            size = (folder / "r.html").stat().st_size / 1e6
            figures = f"made in {made.seconds:.1f} s and {made.megabytes:.0f} MB; {size:.1f} MB"
            report(" ".join(["page", *flags]), f"{figures}; {', '.join(times)}")

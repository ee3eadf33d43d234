"""How fast large runs are drawn and searched, and how closely JupyterLab follows a live one."""

import gc
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from harness import agent, stand_in
from lab import Page, jupyterlab
from playwright.sync_api import sync_playwright

from agentbook import Book, Limits, StepText, Task
from agentbook.api.handles import state_of

WATCH = """() => {
  const seen = (window.seen = { frames: [], lags: [] });
  let drawn;
  const tick = () => {
    const live = document.querySelector(".agentbook-live");
    const at = !live?.textContent.includes("✓ done") && live?.dataset.drawn;
    // How old the picture on the screen is, until the next one replaces it.
    if (at && drawn) seen.lags.push(Date.now() / 1000 - drawn);
    if (at) seen.frames.push(performance.now() / 1000);
    drawn = at;
    requestAnimationFrame(tick);
  };
  tick();
}"""

# Each time runs from a key to the end of the browser's next paint.
SEARCH = """async (box, queries) => {
  const timed = async (event) => {
    await new Promise((resolve) => setTimeout(resolve, 100));
    const started = performance.now();
    box.dispatchEvent(event);
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return (performance.now() - started) / 1000;
  };
  const keys = [];
  for (const query of queries) {
    for (let length = 1; length <= query.length; length++) {
      box.value = query.slice(0, length);
      keys.push(await timed(new Event("input")));
    }
  }
  return [keys, await timed(new KeyboardEvent("keydown", { key: "Enter" }))];
}"""


def answer(context):
    yield StepText(f"Looked into {context.prompt}.")


def fan_out(context):
    yield [Task("worker", f"question {number}") for number in range(context.params)]


def chain(context):
    for number in range(context.params):
        yield Task("worker", f"question {number}")


def tree(context):
    yield [Task("fan_out", params=9) for _ in range(context.params // 10)]


def drawing():
    book = Book(model="offline", store=None, limits=Limits(agents=20_000, max_turns=20_000))
    book.define(agent("worker", steps=answer))
    for shape in (fan_out, chain, tree):
        book.define(agent(shape.__name__, steps=shape, tools=["Task"]))
        times = []
        for tasks in (1_000, 10_000):
            run = book.spawn(shape.__name__, params=tasks)
            times.append(median(seconds_to_draw(run) for _ in range(3)))
        small, large = times
        print(f"{shape.__name__}: 1,000 in {small:.2f} s, 10,000 in {large / small:.1f} times that")


def seconds_to_draw(run):
    """From the events to an SVG with a card for every task."""
    state_of(run)._final_record = None
    gc.collect()
    started = time.perf_counter()
    state_of(run).output_view().unfolded[0].svg()
    return time.perf_counter() - started


def live(browser, url, folder, server, tab):
    cells = [
        f"%load_ext agentbook\n%agentbook --base-url {server.url} --agents 1000",
        '%%agent worker --tools Task --description "Serves."\nServe.',
        "%spawn worker warm up",
        "%spawn worker FANOUT 1000",
    ]
    page = Page(browser, url, folder / f"{tab}.ipynb", cells)
    for index in range(3):
        output = page.run(index)
    output.get_by_text("echo: warm up").first.wait_for()
    page.run(3).get_by_role("tab", name=tab).click()
    page.tab.evaluate(WATCH)
    page.tab.wait_for_function("!document.querySelector('.agentbook-live')", polling=500, timeout=0)
    frames, lags = page.tab.evaluate("[seen.frames, seen.lags]")
    box = page.output(3).get_by_label("Find a task")
    keys, jump = box.evaluate(SEARCH, ["status:done", "nowhere", '"echo: subtask 737"'])
    page.output(3).locator(".inspector").get_by_text("worker #738").wait_for()
    page.tab.close()
    starts = range(int(frames[-1] - frames[0]))
    rates = [sum(0 <= at - frames[0] - start < 1 for at in frames) for start in starts]
    print(
        f"{tab}, live: {median(rates):.0f} frames a second, {min(rates)} in the worst second; "
        f"{median(lags):.2f} s behind, {quantiles(lags, n=20)[-1]:.2f} s at the 95th percentile, "
        f"{max(lags):.2f} s at worst"
    )
    print(
        f"{tab}, search: {median(keys):.3f} s a key, {max(keys):.3f} s at worst; "
        f"{jump:.2f} s to jump to the task"
    )


def main():
    drawing()
    with (
        stand_in("--latency", "0.2", "--token-gap", "0.005") as server,
        tempfile.TemporaryDirectory() as folder,
        jupyterlab(Path(folder)) as url,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for tab in ("Graph", "Timeline"):
            live(browser, url, Path(folder), server, tab)


if __name__ == "__main__":
    main()

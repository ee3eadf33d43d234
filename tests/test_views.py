"""What is drawn for a run."""

import json
from itertools import combinations
from random import Random
from xml.etree import ElementTree

import networkx
import pytest
from harness import agent, calls, says, task, until

from agentbook import Book, Limits, StepText, Task, ToolCall, UsageError

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = '<script>alert(1)</script> <img src=x onerror=alert(1)> "&amp; \x1b[31m\x00 ]]>'


def boxes(run, kind):
    """Each box of the picture as (left, top, right, bottom, text)."""
    found = []
    for group in ElementTree.fromstring(run._repr_mimebundle_()["image/svg+xml"]):
        if group.get("class", "").startswith(kind):
            x, y = map(float, group.get("transform").removeprefix("translate(")[:-1].split())
            frame = group.find(f"{SVG}rect")
            text = " ".join("".join(one.itertext()) for one in group.iter(f"{SVG}text"))
            found.append(
                (x, y, x + float(frame.get("width")), y + float(frame.get("height")), text)
            )
    return found


def test_parallel_calls_share_a_row_and_sequential_ones_do_not(book):
    together, in_turn = (book.spawn("lead", f"{how} 3 SLEEP 0.2") for how in ("FANOUT", "CHAIN"))
    assert len({top for _, top, *_ in boxes(together, "card")}) == 1
    assert "3 in parallel" in [text for *_, text in boxes(together, "band")]
    assert len({top for _, top, *_ in boxes(in_turn, "card")}) == 3
    assert boxes(in_turn, "band") == []


@pytest.mark.parametrize(
    "prompt",
    [
        "hello",
        "FANOUT 7",
        "FANOUT 60",
        "CHAIN 20",
        "FANOUT 3 CHAIN 2 FANOUT 2",
        "FANOUT 2 FANOUT 13",
        calls([task("FANOUT 2", run_in_background=True)], [task("a"), task("b", "nobody")]),
    ],
)
def test_nothing_overlaps_or_leaves_the_picture(book, prompt):
    run = book.spawn("lead", prompt)
    picture = ElementTree.fromstring(run._repr_mimebundle_()["image/svg+xml"])
    width, height = (float(picture.get(side)) for side in ("width", "height"))
    solid = boxes(run, ("card", "response", "more"))
    assert solid
    assert width <= 780
    for left, top, right, bottom, _ in solid:
        assert 0 <= left < right <= width
        assert 0 <= top < bottom <= height
    for one, other in combinations(solid, 2):
        apart = one[2] <= other[0] or other[2] <= one[0] or one[3] <= other[1] or other[3] <= one[1]
        assert apart, (one, other)


def test_an_arrow_that_avoids_a_long_label_still_ends_on_its_card(new_book):
    prompt = calls([task("first")], [task("use", attach=["$AGENT"])] * 4)
    run = new_book(limits=Limits(concurrency=1)).spawn("lead", prompt)
    picture = ElementTree.fromstring(run._repr_mimebundle_()["image/svg+xml"])
    links = [one for one in picture if one.get("class", "").startswith("link data")]
    heads = [head.get("d") for link in links for head in link.findall("*[@class='tint']")]
    assert len(heads) == 4
    for head in heads:
        x, y = map(float, head[1 : head.index("l")].split())
        assert any(left < x < right and y == top for left, top, right, *_ in boxes(run, "card"))


def test_a_folded_fan_out_still_shows_its_failure(book):
    book.define(agent("broken", steps=lambda context: (yield 1 / 0)))
    run = book.plan({f"t{n}": Task("broken" if n == 29 else "worker", "hi") for n in range(30)})
    assert any("broken" in text for *_, text in boxes(run, "card"))
    assert "26 more tasks" in boxes(run, "more")[0][-1]


def test_text_from_anyone_stays_text(book, server):
    book.define(agent("<b>&", tools=[]))
    answer = f"**Bold** {HOSTILE} ![x](http://127.0.0.1:9/x.png) [y](javascript:alert(1))"
    server.script({}, says(HOSTILE), says(answer))
    run = book.spawn("lead", calls([task(HOSTILE, "<b>&", description=HOSTILE)]), session="<u>")
    bundle = run._repr_mimebundle_()
    assert "<b>&" in boxes(run, "card")[0][-1]
    assert "<strong>Bold</strong>" in bundle["text/html"]
    assert bundle["text/html"].count("<img") == 1
    for markup in ("<script>alert", "<u>", 'href="javascript', "\x1b", "\x00"):
        assert markup not in bundle["text/html"] + bundle["image/svg+xml"]
    assert "\x1b" not in bundle["text/plain"]


def test_save_writes_by_suffix(book, tmp_path):
    run = book.spawn("lead", "FANOUT 2")
    run.save(tmp_path / "run.svg")
    run.save(tmp_path / "run.html")
    assert ElementTree.parse(tmp_path / "run.svg").getroot().tag == f"{SVG}svg"
    assert "done: 2 results" in (tmp_path / "run.html").read_text(encoding="utf-8")
    with pytest.raises(UsageError, match=r"End the name in \.html or \.svg"):
        run.save(tmp_path / "run.docx")


def test_graphml_and_the_table_hold_every_task(book, tmp_path):
    run = book.spawn("lead", calls([task("FANOUT 2", description=HOSTILE), task("b")]))
    run.save(tmp_path / "run.graphml")
    graph = networkx.read_graphml(tmp_path / "run.graphml")
    assert sorted(graph.edges(data="kind")) == sorted(run.graph.edges(data="kind"))
    assert graph.nodes[run.tasks[0].id]["description"].startswith("<script>alert(1)</script>")
    table = run.to_pandas()
    assert list(table.id) == [one.id for one in run.tasks]
    assert list(table.parent[2:]) == [run.tasks[0].id] * 2
    assert list(table.cost) == [one.cost for one in run.tasks]


def saved_size(subject):
    return len(json.dumps(subject._repr_mimebundle_(), ensure_ascii=False).encode())


def prose(seed, words):
    """Text that packs no better than a model's does."""
    dice = Random(seed)
    return " ".join("".join(dice.choices("etaoinshrd", k=5)) for _ in range(words))


@pytest.fixture
def wordy(papers):
    """Makes a run of so many tasks, each of which reads and answers with so many words."""

    def work(context):
        yield ToolCall("Read", {"file_path": "budget.md"})
        yield StepText(prose(context.prompt, context.params))

    def lead(context):
        tasks, words = context.params
        answers = yield [Task("worker", prose(n, words // 4), params=words) for n in range(tasks)]
        return '<"港>' * words + answers[0]

    book = Book(model="offline", workspace=papers, limits=Limits(agents=5000))
    book.define(agent("worker", steps=work))
    book.define(agent("lead", steps=lead, tools=["Task"]))
    return lambda tasks, words: book.spawn("lead", params=[tasks, words])


def test_a_usual_output_stays_under_100_kb(wordy):
    assert saved_size(wordy(8, 400)) < 100_000


def test_25_tasks_stay_under_100_kb_and_are_all_listed(wordy):
    run = wordy(25, 150)
    assert saved_size(run) < 100_000
    assert "worker #25" in run._repr_mimebundle_()["text/html"]


@pytest.mark.parametrize(("tasks", "words"), [(1, 300_000), (600, 400)])
@pytest.mark.slow
def test_any_output_stays_under_1_mb_and_says_where_it_cut(wordy, tasks, words):
    run = wordy(tasks, words)
    bundle = run._repr_mimebundle_()
    assert len(json.dumps(bundle, ensure_ascii=False).encode()) < 1_000_000
    assert "more characters. save(" in bundle["text/html"]


def plain(run):
    return run._repr_mimebundle_()["text/plain"]


def test_a_rerun_shows_what_it_saved_and_its_edit_even_in_a_folded_fan_out(book):
    run = book.spawn("lead", "FANOUT 20")
    fixed = run.rerun(17, prompt="other")
    saved = sum(one.cost for one in run.tasks) - run.task(17).cost
    saved += run.task(1).parent.requests[0].cost
    assert f"${saved:.4f} saved by reusing 19 tasks, 20 requests" in plain(fixed)
    assert "#17 worker: other (edited prompt)" in plain(fixed)
    assert plain(fixed).count("(reused)") == 11
    assert any("#17 other edited prompt" in text for *_, text in boxes(fixed, "card"))
    assert "16 reused" in boxes(fixed, "more")[0][-1]
    assert "reus" not in plain(run)


def test_a_supposed_result_is_the_users_in_every_view(offline, tmp_path):
    run = offline.plan({"a": Task("scout", "Ducks?"), "b": Task("scribe", "Write up {{a}}")})
    fixed = run.rerun("b", result="Twelve.")
    bundle = fixed._repr_mimebundle_()
    assert "Answer, supposed by you:\nTwelve." in bundle["text/plain"]
    assert "Result, supposed by you" in bundle["text/html"]
    assert "supposed result written by you" in boxes(fixed, "card")[1][-1]
    assert "steps" not in bundle["text/plain"] + bundle["text/html"].partition("data-state")[0]
    for name in ("run.mmd", "run.graphml"):
        fixed.save(tmp_path / name)
    assert "<br>supposed result" in (tmp_path / "run.mmd").read_text("utf-8")
    nodes = networkx.read_graphml(tmp_path / "run.graphml").nodes.values()
    table = fixed.to_pandas()
    for marks in (
        [(node["reused"], node["supposed"]) for node in nodes],
        zip(table.reused, table.supposed, strict=True),
    ):
        assert list(marks) == [(True, False), (False, True)]


def test_messages_and_cancellations_are_shown(book):
    live = book.spawn("lead", calls([task("SLEEP 60")]), background=True)
    until(lambda: live.tasks and live.task(1).status == "running")
    live.tell("Be brief.")
    live.tell(HOSTILE, task=1)
    live.cancel(task=1)
    shown = plain(live.wait())
    assert "(cancelled by you; 1 message)" in shown
    assert "note: You told lead: Be brief." in shown
    assert "You told worker (task 1), which ended before it read this: <script>" in shown
    assert "note: You cancelled worker (task 1)." in shown
    assert "<script>alert" not in live._repr_mimebundle_()["text/html"]


def test_no_agent_is_blamed_for_what_the_user_supposed(offline):
    run = offline.plan({"a": Task("scribe", "Sum up the findings above.")})
    assert [found.kind for found in run.diagnose()] == ["missing-context"]
    fixed = run.rerun("a", result="It is 5 (fees.md:3).")
    assert list(fixed.diagnose()) == []
    assert "that you supposed" in fixed.check_citations().backed[0].detail

// The grid of a comparison's cases against its branches, and the case that is open below it.

const PAGE_ROWS = 12;
const STATUS_MARKS = { done: "✓", failed: "✗", "failed below": "!", stopped: "⊘", "cut short": "⊘", lost: "↯", unscored: "?", limited: "!", running: "◐", "not run": "–" };
const STATUS_HELP = {
  failed: "the run failed",
  "failed below": "it answered, but one of its tasks failed",
  lost: "lost to an outage",
  stopped: "by an interrupt or the usd limit",
  "cut short": "its kernel died",
  unscored: "the scorer gave no score",
  limited: "it hit a limit",
  "not run": "never started",
};

const counted = (number) => number.toLocaleString("en");
const withMark = (text) => (STATUS_MARKS[text] ? `${STATUS_MARKS[text]} ${text}` : text);

// Low scores are orange and high ones blue, which colour-blind readers can tell apart too. The
// colours are those of `blocks.shaded`.
function shadeStyle(shade) {
  return `background:rgba(${shade < 0.5 ? "232,120,12" : "59,130,246"},${(0.06 + 0.8 * Math.abs(shade - 0.5)).toFixed(2)})`;
}

function gridView(app, grid) {
  const trialGroups = () => app.state.get("output", "about").trialGroups;
  const byRepeat = grid.unit === "repeat";
  const [firstCase, firstRepeat] = trialGroups()[0].place;
  // `row`, `repeat` and `branch` say which run is open. The rest choose the rows that are listed.
  const shown = { scorer: 0, order: "disagreement", filter: "all", search: "", page: 0, branch: null };
  Object.assign(shown, byRepeat ? { row: firstRepeat, repeat: 0 } : { row: firstCase, repeat: firstRepeat });
  const place = () => (byRepeat ? [0, shown.row] : [shown.row, shown.repeat]);
  // An output that was cut to size may hold only some of a case's runs, which does not count.
  const isWhole = ({ panels }) => panels.length >= grid.runs[shown.row][shown.repeat].filter(Boolean).length;
  const trialGroup = () => trialGroups().find((one) => one.place.join() === place().join() && isWhole(one));
  const scorer = () => grid.scorers[shown.scorer];
  const caseOf = (row) => grid.cases[byRepeat ? 0 : row];
  const hasText = !byRepeat && grid.cases.some(([text]) => text);
  const list = (changes) => {
    Object.assign(shown, { page: 0 }, changes);
    update();
  };

  function menu(label, name, options) {
    const onchange = ({ target }) => list({ [name]: target.value });
    return make("select", { "aria-label": label, onchange }, options.map(([value, text]) => make("option", { value }, text)));
  }

  const scorers = menu("Score", "scorer", grid.scorers.map(({ name }, index) => [index, name]));
  scorers.hidden = grid.scorers.length < 2;
  const orders = menu("Sort by", "order", [["disagreement", "Most disagreement first"], ["worst", "Worst score first"], ["given", "In the given order"]]);
  const filters = menu("Show", "filter", [["all", ""], ["failures", ""], ["missing", ""]]);
  const search = make("input", { type: "search", "aria-label": `Find a ${grid.unit}`, placeholder: `Find a ${grid.unit}` });
  search.oninput = () => list({ search: search.value.trim().toLowerCase() });
  const turns = { "First page": ["«", () => 0], "Previous page": ["‹", () => shown.page - 1], "Next page": ["›", () => shown.page + 1], "Last page": ["»", () => Infinity] };
  const pager = Object.entries(turns).map(([label, [sign, page]]) => make("button", { "aria-label": label, onclick: () => list({ page: page() }) }, sign));
  const [body, range, key] = [make("tbody"), make("span.soft.range", { "aria-live": "polite" }), make("span.soft.key")];
  const head = make("tr", make("th", grid.unit), hasText && make("th.preview"), grid.branches.map((name) => make("th.branch", { title: name }, name)));
  const table = make("table", { onkeydown: moveFocus }, make("thead", head), body);
  const box = make(".cases", make(".bar", scorers, orders, filters, search), make(".rows", table), make(".pages", key, range, pager));
  const opened = caseView(app, grid, shown, { place, trialGroup, caseOf, open });
  const element = make("", { onkeydown: keepFromNotebook }, box, opened.element);

  function open(changes) {
    Object.assign(shown, changes);
    app.select(0, null, { reveals: false });
  }

  // A click on a cell opens the first repeat in which that branch went wrong, or else the first.
  function openCell(row, branch) {
    const wentWrong = (runs) => runs[branch] && runs[branch].statuses[shown.scorer] !== "done";
    open({ row, branch, repeat: Math.max(grid.runs[row].findIndex(wentWrong), 0) });
  }

  function moveFocus(event) {
    const [right, down] = ARROWS[event.key] ?? [];
    const cell = event.target.closest("td, th");
    if (right === undefined || !cell) return;
    event.preventDefault();
    const cells = [...(body.rows[cell.parentNode.sectionRowIndex + down]?.querySelectorAll("button") ?? [])];
    cells[[...cell.parentNode.querySelectorAll("button")].indexOf(event.target) + right]?.focus();
  }

  function listedRows() {
    const kept = shown.filter !== "all" && new Set(scorer()[shown.filter]);
    const label = (row) => grid.labels[row].toLowerCase();
    const matches = (row) => label(row).includes(shown.search) || (hasText && caseOf(row)[0].toLowerCase().includes(shown.search));
    const rows = (scorer()[shown.order] ?? [...grid.labels.keys()]).filter((row) => (!kept || kept.has(row)) && matches(row));
    // The row whose label was typed in full comes first, so that "7" is not buried under "17".
    return shown.search ? rows.sort((a, b) => (label(b) === shown.search) - (label(a) === shown.search)) : rows;
  }

  function rowOf(row) {
    const cells = scorer().cells[row].map(([text, remark, status, shade], branch) => {
      const style = shade !== null && { style: shadeStyle(shade) };
      const about = { "data-status": status, title: [text, remark].filter(Boolean).join(", "), onclick: () => openCell(row, branch) };
      return make("td", make("button.cell", about, style, withMark(text), remark && make("small", STATUS_MARKS[remark] ? withMark(remark) : `(${remark})`)));
    });
    const onclick = () => open({ row, branch: null, repeat: 0 });
    const preview = hasText && make("td.preview", { onclick }, caseOf(row)[0].slice(0, 200));
    return make("tr", { "data-row": row }, make("th", make("button", { onclick, title: grid.labels[row] }, grid.labels[row])), preview, cells);
  }

  function keyOf({ name, ends, cells }) {
    const words = cells.flat().map(([text, remark]) => `${text} ${remark}`).join();
    const statuses = Object.keys(STATUS_HELP).filter((status) => new RegExp(`${status}(?! below)`).test(words));
    const swatches = [0, 0.25, 0.5, 0.75, 1].map((shade) => make("i", { style: shadeStyle(shade) }));
    const scale = name !== null && make("span", `${name}: ${ends[0]} `, swatches, ` ${ends[1]}`);
    return [scale, ...statuses.map((status) => make("span", make("b", withMark(status)), ` ${STATUS_HELP[status]}`))].filter(Boolean);
  }

  function drawRows() {
    const rows = listedRows();
    const lastPage = Math.max(Math.ceil(rows.length / PAGE_ROWS) - 1, 0);
    shown.page = Math.min(Math.max(shown.page, 0), lastPage);
    const start = shown.page * PAGE_ROWS;
    const page = rows.slice(start, start + PAGE_ROWS);
    body.replaceChildren(...page.map(rowOf));
    range.textContent = rows.length ? `${counted(start + 1)}–${counted(start + page.length)} of ${counted(rows.length)}` : `No ${grid.unit} matches.`;
    pager.forEach((button, index) => Object.assign(button, { hidden: !lastPage, disabled: shown.page === (index < 2 ? 0 : lastPage) }));
  }

  function update() {
    redraw(key, [shown.scorer], () => {
      const { name, isShare, failures, missing } = scorer();
      const texts = [
        `All ${grid.unit}s (${counted(grid.labels.length)})`,
        `${name !== null && isShare ? "Failed or scored 0" : "Failed"} (${counted(failures.length)})`,
        `${name === null ? "Lost or stopped" : "Missing a score"} (${counted(missing.length)})`,
      ];
      texts.forEach((text, index) => (filters.options[index].textContent = text));
      key.replaceChildren(...keyOf(scorer()));
    });
    redraw(body, [shown.scorer, shown.order, shown.filter, shown.search, shown.page], drawRows);
    for (const line of body.rows) {
      const isOpen = Number(line.dataset.row) === shown.row;
      setAll(line, { "aria-current": isOpen });
      line.querySelectorAll(".cell").forEach((cell, branch) => setAll(cell, { "aria-pressed": isOpen && branch === shown.branch }));
    }
    opened.update();
  }

  // The explorer marks the branch whose cell was clicked.
  return { element, trialGroup, update, branch: () => grid.branches[shown.branch] };
}

// The open case. The explorer shows its whole runs if it has them, or can get them from the file or
// the kernel. Until then, this shows the answers that the grid holds.
function caseView(app, grid, shown, { place, trialGroup, caseOf, open }) {
  const [title, absent, answers, status] = [make("b"), make("p.soft"), make(".grid.answers"), make("p.soft", { role: "status" })];
  const [text, line] = [make(""), make("code")];
  const repeats = make("select", { "aria-label": "Repeat", onchange: () => open({ repeat: repeats.selectedIndex }) });
  const copy = make("button", { onclick: () => copyText(line, copy) }, "Copy");
  const brief = make(".brief", answers, status, make(".line", line, copy));
  const element = make("section.case", { "aria-label": "Open case" }, make(".title", title, repeats), text, absent, brief);
  // By place, how the request for its whole runs stands.
  const requests = new Map();

  function cutText([start, cut], name = "pre") {
    return [start && make(name, start, cut > 0 && "…"), cut > 0 && make("p.soft.cut", `Cut: ${counted(cut)} ${start ? "more " : ""}characters.`)];
  }

  function outcomeOf(run) {
    const status = run?.statuses[shown.scorer] ?? "not run";
    const score = grid.scorers[shown.scorer].name !== null && run?.scores[shown.scorer];
    return score && status === "done" ? score : status;
  }

  function answerOf(run, branch) {
    const scores = grid.scorers.flatMap(({ name }, index) => (name !== null && run.scores[index] ? [`${name} ${run.scores[index]}`] : []));
    const heading = make("p", make("b", grid.branches[branch]), make("span.tag", withMark(run.statuses[shown.scorer])));
    const texts = [...(run.answer ? cutText(run.answer) : [make("p.soft", "No answer.")]), ...(run.error ? cutText(run.error, "pre.error") : [])];
    return make(branch === shown.branch ? ".answer.clicked" : ".answer", heading, make("p.soft", scores.join(", ")), texts);
  }

  function fetchRuns() {
    const [[index, repeat], key] = [place(), place().join()];
    const request = { isWaiting: true };
    const take = async ({ packed, error }) => {
      if (packed) app.addRuns(JSON.parse(await unpack(packed)));
      Object.assign(request, { isWaiting: false, error });
      app.refresh();
    };
    const packed = app.state.get("output", "packed", key);
    if (packed) take({ packed });
    else if (!app.bridge()?.({ type: "case", comparison: grid.id, case: index, repeat }, take)) return;
    requests.set(key, request);
    setTimeout(() => {
      request.isLate = !packed;
      update();
    }, ANSWER_MILLISECONDS);
  }

  function statusText() {
    const { isWaiting, isLate, error } = requests.get(place().join()) ?? {};
    const instead = 'This Python shows them, and save("x.html") keeps them all.';
    if (isWaiting) return isLate ? `The whole runs come when the kernel is free. ${instead}` : "Loading the whole runs…";
    return `${error ?? "The whole runs are not in this output, and it cannot reach their kernel."} ${instead}`;
  }

  function update() {
    const runs = grid.runs[shown.row][shown.repeat];
    redraw(element, [shown.row, shown.repeat, shown.branch, shown.scorer], () => {
      title.textContent = `${grid.unit === "case" ? "Case" : "Repeat"} ${grid.labels[shown.row]}`;
      text.replaceChildren(...cutText(caseOf(shown.row), "pre.short").filter(Boolean));
      repeats.replaceChildren(...grid.runs[shown.row].map((one, repeat) => make("option", `repeat ${repeat}: ${one.map(outcomeOf).join(" · ")}`)));
      Object.assign(repeats, { selectedIndex: shown.repeat, hidden: repeats.length < 2 });
      const without = grid.branches.filter((_, branch) => !runs[branch]);
      absent.textContent = without.length ? `Never started: ${without.join(", ")}.` : "";
      answers.replaceChildren(...runs.flatMap((run, branch) => (run ? [answerOf(run, branch)] : [])));
      answers.style.setProperty("--columns", Math.min(answers.children.length, app.state.get("output", "about").columns));
      const shows = (run, branch) => (run ? [`display(${grid.expression}.runs[${grid.literals[branch]}][${run.position}])`] : []);
      line.textContent = runs.flatMap(shows).join("\n");
      copy.textContent = "Copy";
      if (!trialGroup() && runs.some(Boolean) && !requests.get(place().join())?.isWaiting) fetchRuns();
    });
    brief.hidden = Boolean(trialGroup()) || !runs.some(Boolean);
    status.textContent = statusText();
  }
  return { element, update };
}

// Without this, JupyterLab would take an arrow or a letter as a cell command.
function keepFromNotebook(event) {
  const runsCell = event.key === "Enter" && (event.shiftKey || event.ctrlKey);
  const isTyped = event.target.matches("input") || !(event.ctrlKey || event.metaKey);
  if (isTyped && !runsCell && event.key !== "Escape") event.stopPropagation();
}

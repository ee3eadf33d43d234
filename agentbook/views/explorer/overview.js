// This file has the smaller views: the Diagnosis and Diff tabs, the map of a session's forks,
// the Stop button, and the name of a running comparison's case.

function diagnosisView(app, panel) {
  const element = make(".diagnoses");
  const entry = ({ problem, evidence, fix, heuristic, tasks }) =>
    make(
      "article",
      make("p", make("b", problem), heuristic && make("span.tag", { title: "It rests on a reading of words, and can be wrong." }, "heuristic")),
      make("p", evidence),
      make("p", make("span.fix", "Fix "), fix.split("`").map((part, index) => (index % 2 ? make("code", part) : part))),
      make("p", tasks.map((number) => taskButton(app, panel, number))),
    );

  function update() {
    const { diagnoses, isLive } = app.state.get(panel, "about");
    const nothing = make("p.soft", isLive ? "The run is diagnosed when it ends." : "No rule found a problem.");
    redraw(element, [isLive], () => element.replaceChildren(...(diagnoses.length ? diagnoses.map(entry) : [nothing])));
  }
  return { element, update };
}

// The map has a row for each session and a column for each turn. A fork's row starts at the turn
// where it left its parent.
function sessionMap(app, lines) {
  const cells = lines.flatMap(({ name, parent, kept, panels }, index) => {
    const at = (column) => `grid-row:${index + 1};grid-column:${column}`;
    const elbow = `grid-row:${parent + 1}/${index + 2};grid-column:${kept + 1}`;
    const turns = panels.map((panel, offset) => {
      const { status, failures, prompt } = app.state.get(panel, "about");
      const choose = { onclick: () => app.turnTo(panel), "aria-pressed": panel === app.view.panel };
      const label = make("span.grow", `${kept + offset + 1}. ${prompt}`);
      const warning = failures && make("span.tag.failed", failures.replace(" below", ""));
      return make("button.turn", choose, { title: prompt, style: at(kept + offset + 2) }, mark(status), label, warning);
    });
    const unused = !panels.length && make("span.soft", { style: at(kept + 2) }, "no turn yet");
    return [parent !== null && kept && make("i.elbow", { style: elbow }), make("b", { style: at(1) }, name), ...turns, unused];
  });
  return cells.filter(Boolean);
}

// Scrolls the map, and never the page, to the turn that is shown.
function revealTurn(map) {
  const turn = map.querySelector('[aria-pressed="true"]')?.getBoundingClientRect();
  const { left, right } = map.getBoundingClientRect();
  if (turn) map.scrollLeft += Math.max(turn.right - right, 0) + Math.min(turn.left - left, 0);
}

// A click reaches the kernel only when no other cell is running. The run keeps spending until then,
// so a notice appears if Stop has not arrived in time.
function stopView(app) {
  const WAIT_MILLISECONDS = 500;
  const button = sendButton(app, "Stop", { type: "stop" });
  const notice = make(
    ".notice",
    { role: "alert" },
    "Stop has to wait, because the kernel is busy with another cell. This run goes on until that cell ends. To stop it now, interrupt the kernel (■).",
  );
  let isLate = false;
  button.addEventListener("click", () =>
    setTimeout(() => {
      isLate = true;
      update();
    }, WAIT_MILLISECONDS),
  );

  function update() {
    const kernel = app.state.get("output", "kernel");
    button.hidden = !kernel;
    notice.hidden = !(isLate && kernel && !kernel.isStopping);
  }
  return { button, notice, update };
}

function sendButton(app, label, message) {
  const onclick = ({ target }) => {
    target.disabled = true;
    app.send(message);
  };
  return make("button", { onclick }, label);
}

// Without a grid, as in a live view, this only names the case whose runs are shown.
function casesView(app) {
  const grid = app.state.get("output", "grid");
  if (grid) return gridView(app, grid);
  const element = make("p.soft.round");
  const trialGroup = () => app.state.get("output", "about").trialGroups[0];
  return { element, trialGroup, update: () => (element.textContent = trialGroup()?.title ?? "") };
}

// Python has rendered the difference of each pair of runs into a slot. This view picks the slot.
function diffView(app, panels) {
  const { pairs, titles } = app.state.get("output", "about");
  const options = pairs.filter(([first]) => panels.includes(first)).map(([first, second]) => {
    return make("option", { value: `diff${first}-${second}` }, `${titles[first]} → ${titles[second]}`);
  });
  const slot = make("slot");
  const update = () => (slot.name = menu.value);
  const menu = make("select", { "aria-label": "Branches compared", onchange: update }, options);
  return { element: make(".difference", menu, slot), update };
}

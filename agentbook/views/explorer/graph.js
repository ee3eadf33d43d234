// The Graph tab inserts the SVG fragments that Python drew, and handles zoom, panning and
// selection.

const GRAPH_ZOOM = { step: 1.25, range: [0.1, 4] };
const DRAG_PIXELS = 4;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function graphView(app, panel) {
  const svg = setAll(makeShape("svg"), { class: "agentbook", role: "img" });
  const layers = [0, 1, 2].map(() => svg.appendChild(makeShape("g")));
  const help = "Graph. Arrow keys choose a task, Enter opens a group, + and - zoom.";
  const pane = make(".pane", { tabindex: 0, role: "group", "aria-label": help }, svg);
  const holders = new Map();
  let shown, cursor, anchor, isAwaited;

  function update() {
    const { pictures } = app.state.get(panel, "about");
    const name = app.view.unfolded && pictures.unfolded ? "unfolded" : "folded";
    const { width, height, description } = pictures[name];
    setAll(svg, { viewBox: `0 0 ${width} ${height}`, "aria-label": description });
    svg.style.width = `calc(min(100%, ${width}px) * ${app.view.zoom})`;
    // A graph that is neither zoomed nor unfolded gets its full height, so that the mouse wheel
    // scrolls the notebook and not the pane.
    pane.classList.toggle("whole", name === "folded" && app.view.zoom === 1);
    reconcile(
      holders,
      app.state.group(panel, name),
      (key) => layers[key[0]].appendChild(makeShape("g")),
      (holder, markup) => redraw(holder, [markup], () => (holder.innerHTML = markup)),
    );
    highlight();
    // The group that the reader opened, or the task that they jumped to, stays in sight. When a
    // saved output takes the place of a live one, only the pane may scroll, and not the notebook.
    const kept = anchor ?? app.chosenIn(panel);
    if (shown !== name && kept) centre(nodeFinder()(kept), { movesPage: isAwaited });
    isAwaited &&= name === "folded";
    shown = name;
  }

  // Returns a function that gives a task's card or, if it has none, the group or card it is folded into.
  function nodeFinder() {
    const cards = new Map([...svg.querySelectorAll(".card-box")].map((card) => [card.dataset.task, card]));
    const groups = [...svg.querySelectorAll(".more-box")];
    const parentOf = (number) => app.state.get(panel, "task", number)?.parent;
    const holds = ({ dataset: { task, last } }, number) => parentOf(task) === parentOf(number) && Number(task) <= number && number <= Number(last);
    const nodeOf = (number) => cards.get(String(number)) ?? groups.find((group) => holds(group, Number(number))) ?? (parentOf(number) ? nodeOf(parentOf(number)) : null);
    return nodeOf;
  }

  function showChosen() {
    [anchor, cursor] = [app.chosenIn(panel), null];
    // A live view gets the open graph from the kernel, some frames later.
    if (!svg.querySelector(`.card-box[data-task="${anchor}"]`)) unfold();
    centre(nodeFinder()(anchor), { movesPage: true });
  }

  function centre(node, { movesPage }) {
    if (!node) return;
    const [inner, outer] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
    // The node goes near the top, where it is seen together with the search's list.
    pane.scrollBy(inner.x + inner.width / 2 - outer.x - outer.width / 2, inner.y - outer.y - outer.height / 5);
    if (movesPage) reveal(node);
  }

  function highlight() {
    for (const node of svg.querySelectorAll(".chosen, .feeds")) node.classList.remove("chosen", "feeds");
    const number = app.chosenIn(panel);
    const nodes = (number) => svg.querySelectorAll(`[data-task="${number}"]:not(.more-box)`);
    for (const node of nodes(number)) node.classList.add("chosen");
    for (const feeder of app.state.get(panel, "task", number)?.uses ?? []) {
      nodes(feeder)[0]?.classList.add("feeds");
    }
    if (isGroup(cursor?.firstChild)) cursor.firstChild.classList.add("chosen");
    const found = app.foundIn(panel);
    svg.classList.toggle("filtered", Boolean(found));
    if (!found) return;
    const lit = new Set([...found].map(nodeFinder()));
    for (const node of svg.querySelectorAll(".card-box, .more-box")) node.classList.toggle("lit", lit.has(node));
  }

  const isGroup = (node) => node?.classList.contains("more-box");
  const reveal = (node) => node?.scrollIntoView({ block: "nearest", inline: "nearest" });

  function open(node) {
    anchor = node.dataset.task;
    cursor = null;
    unfold();
  }

  function unfold() {
    isAwaited = true;
    app.unfold(true);
  }

  // Selects the nearest node in an arrow key's direction. Left and right stay within the row. Up
  // and down prefer the nearest row.
  function step([right, down]) {
    const nodes = [...svg.querySelectorAll("[data-task]")];
    const from = cursor?.isConnected ? cursor.firstChild : svg.querySelector(".chosen");
    const middle = (node) => {
      const box = node.getBoundingClientRect();
      return [box.x + box.width / 2, box.y + Math.min(box.height / 2, 12)];
    };
    const [x, y] = from ? middle(from) : [];
    const distance = (node) => {
      const [toX, toY] = middle(node);
      const along = (toX - x) * right + (toY - y) * down;
      const across = Math.abs((toX - x) * down + (toY - y) * right);
      if (!from) return toY;
      return along > 8 && !(right && across > 20) ? along * (down ? 8 : 1) + across : Infinity;
    };
    const [length, next] = nodes.map((node) => [distance(node), node]).reduce((a, b) => (b[0] < a[0] ? b : a));
    if (length === Infinity) return;
    cursor = next.parentNode;
    app.select(panel, isGroup(next) ? null : next.dataset.task, { reveals: false });
    reveal(next);
  }

  function zoom(steps, x = pane.clientWidth / 2, y = pane.clientHeight / 2) {
    const before = svg.clientWidth;
    if (pane.classList.contains("whole")) pane.style.maxHeight = `${Math.max(pane.offsetHeight, 480)}px`;
    zoomBy(app, steps, GRAPH_ZOOM);
    const grown = svg.clientWidth / before;
    pane.scrollTo((pane.scrollLeft + x) * grown - x, (pane.scrollTop + y) * grown - y);
  }

  function press(key) {
    if (ARROWS[key]) step(ARROWS[key]);
    else if (key === "Enter" && isGroup(cursor?.firstChild)) open(cursor.firstChild);
    else return false;
    return true;
  }

  function pick(node, holder) {
    cursor = holder;
    if (isGroup(node)) open(node);
    else app.select(panel, node?.dataset.task ?? null);
  }

  steer(pane, { zoom, press, pick });
  return { element: pane, update, zoom, showChosen };
}

// Zero steps reset the zoom.
const zoomBy = (app, steps, { step, range }) => app.zoom(steps ? step ** steps : 1 / app.view.zoom, range);

// Gives the graph and the timeline the same keys, wheel and dragging. `press` gets the other keys,
// and returns whether it used one. `pick` gets the task's element that was clicked, and its parent.
function steer(pane, { zoom, press, pick }) {
  pane.onkeydown = (event) => {
    const steps = { "+": 1, "=": 1, "-": -1, 0: 0 }[event.key];
    if (event.ctrlKey || event.metaKey) return;
    if (steps !== undefined) zoom(steps);
    else if (event.shiftKey || !press(event.key)) return;
    event.preventDefault();
  };
  pane.onwheel = (event) => {
    if (!(event.ctrlKey || event.metaKey) || !event.deltaY) return;
    event.preventDefault();
    const box = pane.getBoundingClientRect();
    zoom(-event.deltaY / 100, event.clientX - box.x, event.clientY - box.y);
  };
  // A `click` handler would miss clicks, because a live frame may replace the node between the
  // press and the release.
  pane.onpointerdown = (down) => {
    if (down.button || down.target === pane) return;
    const node = down.target.closest("[data-task]");
    const holder = node?.parentNode;
    const [left, top] = [pane.scrollLeft + down.clientX, pane.scrollTop + down.clientY];
    let dragged = false;
    pane.setPointerCapture(down.pointerId);
    pane.onpointermove = ({ clientX, clientY, buttons }) => {
      dragged ||= Math.hypot(clientX - down.clientX, clientY - down.clientY) > DRAG_PIXELS;
      if (dragged && buttons) pane.scrollTo(left - clientX, top - clientY);
    };
    pane.onpointerup = () => {
      pane.onpointermove = pane.onpointerup = null;
      if (!dragged) pick(node, holder);
    };
  };
}

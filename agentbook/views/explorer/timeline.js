// The Timeline tab has a lane for each task. An unfinished span is drawn to the right edge, and a
// curtain covers all that lies after the present, so a frame only has to move the curtain.

const PHASES = { queued: "queued", model: "model", tool: "tool", steps: "its own steps", retry: "retry", approval: "waits for approval", subagents: "waits for subagents" };
const TIME_ZOOM = { step: 1.5, range: [1, 2000] };
const [LANE_PIXELS, MIN_LANE_PIXELS, TIMELINE_PIXELS] = [24, 18, 640];
const FITTING_LANES = Math.floor(TIMELINE_PIXELS / MIN_LANE_PIXELS);
// Only the lanes in sight exist, and this many on either side, so a frame costs the same in any run.
const SPARE_LANES = 30;
const TICK_PIXELS = 64;

function timelineView(app, panel) {
  const [axis, list, curtain] = [make(".axis"), make(".lanes"), make(".curtain")];
  const help = "Timeline. The up and down keys choose a task, + and - zoom.";
  const chart = make(".chart", make(".ruler", make(".label"), axis), list, make(".over", curtain));
  const pane = make(".pane.timeline", { tabindex: 0, role: "group", "aria-label": help }, chart);
  const lanes = new Map();
  // Reading a size in a live frame would force a layout, so they are noted when they change.
  const seen = { top: 0, left: 0, width: 700, names: 0 };
  let [everyone, order, height] = [[], [], LANE_PIXELS];

  function update() {
    const { now, span, critical, isLive } = app.state.get(panel, "about");
    const tasks = app.state.group(panel, "task");
    const found = app.foundIn(panel);
    redraw(list, [tasks.size], () => (everyone = inTreeOrder(tasks).filter((number) => number !== "0" || tasks.get("0").spans)));
    order = found ? everyone.filter((number) => found.has(number)) : everyone;
    const isDense = Boolean(app.view.isSqueezed) && order.length > FITTING_LANES;
    height = Math.min(Math.max(Math.floor(TIMELINE_PIXELS / order.length), isDense ? 1 : MIN_LANE_PIXELS), LANE_PIXELS);
    pane.classList.toggle("dense", isDense);
    redraw(chart, [height, app.view.zoom], () => (chart.style.cssText = `--lane:${height}px;--zoom:${app.view.zoom}`));
    list.style.height = `${order.length * height}px`;
    redraw(axis, [span, app.view.zoom, seen.left, seen.width], () => axis.replaceChildren(...ticks(span, app.view.zoom, seen)));
    curtain.style.left = `${isLive ? (100 * now) / span : 100}%`;

    const inSight = Math.ceil(TIMELINE_PIXELS / height);
    const top = Math.min(Math.floor(seen.top / height), order.length - inSight);
    const first = Math.max(top - SPARE_LANES, 0);
    const rows = order.slice(first, first + inSight + 2 * SPARE_LANES);
    const marked = new Set(critical.map(String));
    const add = (number) => make(".lane", { "data-task": number });
    reconcile(lanes, new Map(rows.map((number, index) => [number, index])), add, (lane, index, number) => {
      const task = tasks.get(number);
      redraw(lane, [task, span, marked.has(number), isDense], () => {
        const label = !isDense && labelOf(task, number, tasks);
        lane.title = `${nameOf(task, number)}: ${task.description ?? ""}`;
        lane.className = `lane is-${task.status}${marked.has(number) ? " critical" : ""}`;
        lane.classList.toggle("reused", Boolean(task.reused));
        lane.replaceChildren(make(".label", label), make(".track", bars(task, span)));
      });
      lane.classList.toggle("chosen", number === app.chosenIn(panel));
      if (list.children[index] !== lane) list.insertBefore(lane, list.children[index] ?? null);
    });
    list.style.paddingTop = `${first * height}px`;
  }

  function measure() {
    if (!pane.isConnected || !app.state.get(panel, "about")) return;
    Object.assign(seen, { top: pane.scrollTop, left: pane.scrollLeft, width: axis.offsetWidth / app.view.zoom, names: axis.offsetLeft });
    update();
  }

  function scrollToChosen() {
    const number = app.chosenIn(panel);
    if (!order.includes(number)) return;
    const start = app.state.get(panel, "task", number).spans?.find(([phase]) => phase !== "queued")?.[1] ?? 0;
    const share = start / app.state.get(panel, "about").span;
    pane.scrollTo(share * axis.offsetWidth - seen.width / 5, order.indexOf(number) * height - pane.clientHeight / 5);
    measure();
  }

  function showChosen() {
    scrollToChosen();
    revealLane(app.chosenIn(panel));
  }

  // The label never leaves the pane sideways, so bringing it into view keeps the time in place.
  const revealLane = (number) => lanes.get(number)?.firstChild.scrollIntoView({ block: "nearest" });

  // The time at `x` stays where it is. A key or a button keeps the start of the chosen task, or else
  // the left edge.
  function zoom(steps, x) {
    const bar = lanes.get(app.chosenIn(panel))?.querySelector("i:not(.queued-phase)");
    const kept = x === undefined ? (bar?.offsetLeft ?? 0) - pane.scrollLeft : x - seen.names;
    const offset = Math.min(Math.max(kept, 0), seen.width);
    const share = (pane.scrollLeft + offset) / axis.offsetWidth;
    zoomBy(app, steps, TIME_ZOOM);
    pane.scrollLeft = share * axis.offsetWidth - offset;
    measure();
  }

  function press(key) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[key];
    const next = order[order.indexOf(app.chosenIn(panel)) + step];
    if (next) app.select(panel, next, { reveals: false });
    if (next && !lanes.has(next)) showChosen();
    revealLane(next);
    return Boolean(step);
  }

  // The branches of a comparison share one scale, so they scroll through time together.
  pane.onscroll = () => {
    for (const other of pane.closest(".stage")?.querySelectorAll(".timeline") ?? []) {
      if (Math.abs(other.scrollLeft - pane.scrollLeft) >= 1) other.scrollLeft = pane.scrollLeft;
    }
    measure();
  };
  new ResizeObserver(() => requestAnimationFrame(measure)).observe(axis);
  requestAnimationFrame(scrollToChosen);
  steer(pane, { zoom, press, pick: (lane) => lane && app.select(panel, lane.dataset.task) });
  return { element: pane, update, zoom, showChosen };
}

function labelOf(task, number, tasks) {
  let depth = 0;
  for (let above = task; above.parent; above = tasks.get(String(above.parent))) depth++;
  const name = make("b", nameOf(task, number));
  const origin = task.supposed ? "supposed" : task.edited ? "edited" : task.reused && "reused";
  const tag = origin && make(task.edited ? "span.tag.yours" : "span.tag", origin);
  const below = task.failuresBelow && make("span.tag.failed", { title: task.failuresBelow }, task.failuresBelow);
  return ["\u2003".repeat(depth), mark(task.status), name, below, tag, task.parent !== null && ` ${task.description ?? ""}`];
}

function bars({ spans = [], status }, span) {
  const percent = (seconds) => `${(100 * seconds) / span}%`;
  const parts = spans.map(([phase, start, end]) => {
    const title = end === null ? PHASES[phase] : `${PHASES[phase]}: ${duration(end - start)}`;
    const style = `left:${percent(start)};width:${percent((end ?? span) - start)}`;
    return make(`i.${phase}-phase`, { title, style });
  });
  const end = spans.at(-1)?.[2];
  const wentWrong = end && status !== "done";
  return [...parts, wentWrong && setAll(mark(status), { style: `left:${percent(end)}` })];
}

function inTreeOrder(tasks) {
  const children = new Map([...tasks.keys()].map((number) => [number, []]));
  for (const [number, task] of tasks) children.get(String(task.parent))?.push(number);
  const below = (number) => [number, ...children.get(number).sort((a, b) => a - b).flatMap(below)];
  return below("0");
}

// Only the ticks in sight are made. `left` is how far the axis is scrolled, and `width` is how much
// of it is seen.
function ticks(span, zoom, { left, width }) {
  const pixels = (Math.max(width, TICK_PIXELS) * zoom) / span;
  const power = 10 ** Math.floor(Math.log10(TICK_PIXELS / pixels));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * pixels >= TICK_PIXELS);
  const first = Math.floor(left / pixels / step);
  const last = Math.floor(Math.min(left + width, span * pixels - TICK_PIXELS / 3) / pixels / step);
  return Array.from({ length: last - first + 1 }, (_, index) => {
    const seconds = Number(((first + index) * step).toPrecision(9));
    return make("span", { style: `left:${(100 * seconds) / span}%` }, `${seconds} s`);
  });
}

function timelineLegend() {
  const entry = ([phase, name]) => make("span", make(".track", make(`i.${phase}-phase`)), name);
  return make(".legend", Object.entries(PHASES).map(entry), make("span", "◆ critical path"));
}

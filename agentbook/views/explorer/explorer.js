// This file draws the frame around the views (headlines, tabs and answers), and keeps track of what
// the reader has chosen.

const VIEWS = { Graph: graphView, Timeline: timelineView, Handoff: handoffView, Diff: diffView, Diagnosis: diagnosisView };

// The explorer lives in a shadow tree, so that the notebook's styles and MathJax leave it alone. Of
// the static HTML in `host`, only the children that have a slot stay visible.
function explore(host, state, send) {
  const outputFacts = () => state.get("output", "about");
  // When a run ends, its saved output replaces the live widget. The reader's tab, zoom and
  // selection are kept on `window`, so that they survive this.
  const remembered = (window.agentbookViews ??= {});
  const start = { tab: "Graph", zoom: 1, panel: outputFacts().lines[0]?.panels.at(-1) ?? 0 };
  const view = (remembered[outputFacts().id] ??= start);
  // An output that an earlier version saved may have made `view`.
  view.query ??= "";
  const change = (changes) => {
    Object.assign(view, changes);
    update();
  };
  // The runs that actions start are shown below this one. They move on to the output that replaces
  // this one, since some may still be going.
  const below = view.below?.isConnected === false ? view.below : make("", { slot: "below" });
  host.append(below);
  const app = {
    state,
    view,
    send,
    bridge: () => globalThis.agentbookBridges?.get(outputFacts().bridge),
    openAction: (action) => change({ action }),
    addBelow: (element) => (view.below = below).append(element),
    chosenIn: (panel) => (view.chosen?.panel === panel ? view.chosen.number : null),
    show: (tab) => change({ tab, zoom: 1 }),
    turnTo: (panel) => change({ panel, chosen: null }),
    refresh: () => update(),
    addRuns,
    zoom: (factor, [least, most]) => change({ zoom: Math.min(Math.max(view.zoom * factor, least), most) }),
    find: (query) => change({ query }),
    // The numbers of the tasks that the search has found in a run, or nothing if there is no search.
    foundIn: (panel) => search.foundIn(panel),
    jumpTo(panel, number) {
      const tab = ["Timeline", "Handoff"].includes(view.tab) ? view.tab : "Graph";
      change({ tab, panel, chosen: { panel, number: String(number) } });
      views[shownPanels().indexOf(panel)].showChosen?.();
    },
    select(panel, number, { reveals = true } = {}) {
      change({ chosen: number === null ? null : { panel, number: String(number) } });
      if (reveals) inspector.element.firstChild.scrollIntoView({ block: "nearest", behavior: "smooth" });
    },
    unfold(unfolded) {
      send?.({ type: "unfold", wanted: unfolded });
      change({ unfolded });
    },
  };

  const [caption, map, heads, stage, remark, feet] = ["p.soft", ".map", ".grid", ".stage", "p.soft.remark", ".grid"].map((name) => make(name));
  const [inspector, search] = [inspectorView(app), searchView(app)];
  const tabs = Object.keys(VIEWS).map((tab) => make("button", { role: "tab", onclick: () => app.show(tab) }, tab, " ", make("span.count")));
  const zoom = (steps) => () => views[0].zoom(steps);
  const zooms = make(
    "span.zooms",
    make("button", { onclick: zoom(-1), "aria-label": "Zoom out" }, "−"),
    make("button", { onclick: zoom(0), "aria-label": "Reset the zoom" }, "Fit"),
    make("button", { onclick: zoom(1), "aria-label": "Zoom in" }, "+"),
  );
  const fold = make("button", { onclick: () => app.unfold(!view.unfolded) });
  const squeeze = make("button", { onclick: () => change({ isSqueezed: !view.isSqueezed }) });
  const stop = stopView(app);
  const controls = make(".controls", search.box, fold, squeeze, zooms, stop.button);
  const bar = make(".bar", make("span", { role: "tablist", onkeydown: nextTab }, tabs), controls);
  const board = make(".board", bar, stop.notice, search.element, stage, remark, inspector.element);
  const cases = casesView(app);
  const root = make(".explorer", caption, make("slot", { name: "scoreboard" }), cases.element, map, heads, board, feet, make("slot", { name: "below" }));
  const shownPanels = () => (outputFacts().kind === "comparison" ? cases.trialGroup()?.panels ?? [] : [view.panel]);
  let views = [];

  function nextTab({ key }) {
    const shown = tabs.filter((tab) => !tab.hidden);
    const index = shown.findIndex((tab) => tab.ariaSelected === "true");
    const next = shown[index + { ArrowLeft: -1, ArrowRight: 1 }[key]];
    if (!next) return;
    app.show(next.firstChild.data);
    next.focus();
  }

  // Adds one case's runs, which Python has numbered from 0, as further panels. Python has also
  // escaped the slots' markup.
  function addRuns({ entries, slots }) {
    const { "output/about/": added, ...rest } = entries;
    const { titles, trialGroups, pairs } = outputFacts();
    const offset = titles.length;
    const moved = (panel) => Number(panel) + offset;
    state.take(Object.entries(rest).map(([name, value]) => [name.replace(/^\d+/, moved), value]));
    for (const [name, markup] of Object.entries(slots)) {
      host.appendChild(make("", { slot: name.replace(/\d+/g, moved) })).innerHTML = markup;
    }
    titles.push(...added.titles);
    trialGroups.push(...added.trialGroups.map((trialGroup) => ({ ...trialGroup, panels: trialGroup.panels.map(moved) })));
    pairs.push(...added.pairs.map((pair) => pair.map(moved)));
  }

  function arrange(panels, tab) {
    const { titles, columns } = outputFacts();
    const titled = (panel, content) => make("", panels.length > 1 && make("h3", titles[panel]), content);
    const slot = (name) => make("slot", { name });
    root.style.setProperty("--columns", Math.min(columns, panels.length));
    heads.replaceChildren(...panels.map((panel) => make("", slot(`head${panel}`))));
    feet.replaceChildren(...panels.map((panel) => titled(panel, slot(`foot${panel}`))));
    if (tab === "Diff") {
      views = [diffView(app, panels)];
      stage.className = "stage";
      return stage.replaceChildren(views[0].element);
    }
    views = panels.map((panel) => VIEWS[tab](app, panel));
    stage.className = tab === "Graph" ? "stage grid" : "stage";
    stage.replaceChildren(...views.map(({ element }, index) => titled(panels[index], element)));
    if (tab === "Timeline") stage.append(timelineLegend());
  }

  function update() {
    const { kind, titles, lines, pairs } = outputFacts();
    const panels = shownPanels();
    // The remembered task may be of a case that another output of this comparison had open.
    if (kind === "comparison" && !panels.includes(view.chosen?.panel)) view.chosen = null;
    // A case may have a single run, as after early stopping, and then there is no difference to show.
    const hasDiff = pairs.some(([first]) => panels.includes(first));
    const shownTab = view.tab === "Diff" && !hasDiff ? "Graph" : view.tab;
    const abouts = panels.map((panel) => state.get(panel, "about"));
    const statuses = titles.map((_, panel) => state.get(panel, "about")).map(({ status, failures }) => status + failures).join();
    caption.textContent = outputFacts().caption;
    redraw(map, [view.panel, statuses], () => {
      map.replaceChildren(...sessionMap(app, lines));
      // The map has no size until it is on the page.
      if (lines.length) requestAnimationFrame(() => revealTurn(map));
    });
    redraw(stage, [shownTab, panels.join()], () => arrange(panels, shownTab));
    board.hidden = !panels.length;
    panels.forEach((panel, index) => heads.children[index].classList.toggle("clicked", titles[panel] === cases.branch?.()));
    for (const tab of tabs) {
      const isShown = tab.firstChild.data === shownTab;
      setAll(tab, { "aria-selected": isShown, tabindex: isShown ? 0 : -1 });
      tab.hidden = tab.firstChild.data === "Diff" && !hasDiff;
    }
    tabs.at(-1).lastChild.textContent = abouts.reduce((sum, { diagnoses }) => sum + diagnoses.length, 0) || "";
    zooms.hidden = !["Graph", "Timeline"].includes(shownTab);
    fold.hidden = shownTab !== "Graph" || !abouts.some(({ folds }) => folds);
    redraw(fold, [view.unfolded], () => (fold.textContent = view.unfolded ? "Fold" : "Open all"));
    remark.textContent = remarkOn(abouts, view);
    squeeze.hidden = shownTab !== "Timeline" || panels.every((panel) => state.group(panel, "task").size <= FITTING_LANES);
    redraw(squeeze, [view.isSqueezed], () => (squeeze.textContent = view.isSqueezed ? "Show names" : "Fit all rows"));
    search.update(kind === "session" ? [...titles.keys()] : panels);
    for (const one of [...views, cases, inspector, stop]) one.update();
    panels.forEach(linkNotes);
  }

  // Python writes the notes, and marks those that are about a task. They are outside the shadow
  // tree, so the style sheet does not reach their buttons.
  function linkNotes(panel) {
    const style = "float:right;margin-left:12px;padding:0;border:0;background:none;color:inherit;font:inherit;text-decoration:underline;cursor:pointer";
    for (const note of host.querySelectorAll(`:scope > [slot="foot${panel}"] [data-about]`)) {
      const number = note.dataset.about;
      if (note.querySelector("button") || !state.get(panel, "task", number)) continue;
      const onclick = () => {
        if (app.foundIn(panel)?.has(number) === false) app.find("");
        app.jumpTo(panel, number);
      };
      note.firstChild.prepend(make("button", { style, onclick }, `Show #${number}`));
    }
  }

  // Light text means a dark theme. This test works in any notebook front end.
  function followTheme() {
    const [red, green, blue] = getComputedStyle(root).color.match(/[\d.]+/g) ?? [];
    root.classList.toggle("dark", Number(red) + Number(green) + Number(blue) > 382);
  }
  // JupyterLab fires no CSS transition when its theme changes, but it sets attributes on the body.
  const page = new MutationObserver(() => (root.isConnected ? followTheme() : page.disconnect()));
  root.ontransitionend = followTheme;
  new ResizeObserver(() => {
    page.observe(document.body, { attributes: true });
    followTheme();
  }).observe(root);
  // Stop key presses here. Otherwise JupyterLab would take an arrow or a letter as a cell command.
  board.onkeydown = (event) => {
    if (event.key === "Escape" && view.chosen) app.select(0, null);
    else if (event.key === "Escape" || (event.key === "Enter" && (event.shiftKey || event.ctrlKey))) return;
    if (!event.ctrlKey && !event.metaKey) event.stopPropagation();
  };
  host.attachShadow({ mode: "open" }).append(make("style", STYLE), root);
  if (view.unfolded) send?.({ type: "unfold", wanted: true });
  update();
  requestAnimationFrame(search.takeCursor);
  return update;
}

function remarkOn(abouts, view) {
  const unopened = view.unfolded && view.tab === "Graph" && abouts.find(({ folds, pictures }) => folds && !pictures.unfolded);
  const leftOut = abouts.reduce((sum, about) => sum + about.leftOut, 0);
  if (unopened?.isLive) return "The groups open once the kernel is free. The timeline has every task.";
  if (unopened) return 'Cut: the open graph is too large for a notebook. save("x.html") keeps it.';
  return leftOut ? `Cut: the details of ${leftOut} tasks. save("x.html") keeps them all.` : "";
}

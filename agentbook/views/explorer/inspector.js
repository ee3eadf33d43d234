// The inspector shows one task: what it was given on the left, and what it did on the right.

const MAX_CHIPS = 24;

function inspectorView(app) {
  const [title, figures, given, did, draft] = [".title", ".figures", "", "", ".draft"].map((name) => make(name));
  const body = make(".halves", given, make("", did, draft));
  const actions = actionsView(app);
  const element = make("section.inspector", { "aria-label": "Inspector" }, setAll(title, { "aria-live": "polite" }), figures, actions.element, body);
  const opened = new Set();

  // A live frame may redraw a section, so `opened` remembers which ones the reader has opened.
  function folded(key, summary, ...content) {
    const ontoggle = ({ target }) => (target.open ? opened.add(key) : opened.delete(key));
    return make("details", { ontoggle }, opened.has(key) && { open: "" }, make("summary", summary), ...content);
  }

  function update() {
    const { panel, number } = app.view.chosen ?? {};
    const task = number && app.state.get(panel, "task", number);
    element.hidden = !task || app.view.tab === "Handoff";
    if (element.hidden) return;
    const { now, critical } = app.state.get(panel, "about");
    const key = `${panel}/${number}`;
    const children = [...app.state.group(panel, "task")].filter(([, one]) => String(one.parent) === number);
    redraw(title, [task, key], () => title.replaceChildren(...titleOf(task, panel, number, critical)));
    redraw(figures, [task, now], () => figures.replaceChildren(...figuresOf(task, now)));
    actions.update(panel, number, task);
    redraw(given, [task, key], () => given.replaceChildren(make("", givenTo(task, panel, key))));
    const formatted = app.state.get(panel, "answer", number);
    // A large live run formats an answer only once the reader has chosen its task.
    redraw(body, [key], () => app.send?.({ type: "choose", entry: `${panel}/task/${number}` }));
    redraw(did, [task, key, formatted, children.map(([, one]) => one.status).join()], () => {
      const items = (task.activity ?? []).map((item, index) => activity(item, `${key}/${index}`, panel, children));
      did.replaceChildren(make("", items.length && make("h4", "What it did"), items, ending(task, formatted)));
    });
    const text = app.state.get(panel, "draft", number);
    redraw(draft, [text], () => draft.replaceChildren(...(text ? [make("h4", "Answering…"), make("pre", text)] : [])));
  }

  function titleOf(task, panel, number, critical) {
    const traits = [task.state ?? task.status, ...(task.traits ?? []), ...(critical.includes(Number(number)) ? ["critical path"] : [])];
    const handoff = task.parent !== null && make("button", { onclick: () => app.show("Handoff") }, "See the handoff");
    const close = make("button", { onclick: () => app.select(panel, null), "aria-label": "Close" }, "✕");
    const name = make("b", nameOf(task, number));
    return [mark(task.status), name, make("span.soft.grow", [...traits, task.id].join(" · ")), handoff || "", close];
  }

  function givenTo(task, panel, key) {
    const system = app.state.get(panel, "system", task.system);
    return [
      make("h4", task.supposed ? "The message it would have received" : "The message it received"),
      task.prompt.join("") ? make("pre", marked(task.prompt, () => "cited")) : make("p.soft", "None."),
      task.reminders && make("p.soft", `Added by agentbook: ${task.reminders}`),
      task.media?.map(attachment),
      task.uses && make("p", make("span.soft", "It holds results of "), chips(panel, task.uses)),
      system && [make("h4", "System prompt"), make("pre.short", system)],
      make("h4", "Tools"),
      make("p", task.tools?.join(", ") ?? (task.imported ? "A transcript has neither these nor the system prompt." : "None.")),
    ].flat();
  }

  function attachment(label) {
    const { facts, preview } = app.state.get("output", "media", label);
    const caption = make("figcaption.soft", [label, facts].filter(Boolean).join(" · "));
    return make("figure", caption, preview && make("img", { src: preview, alt: label }));
  }

  function chips(panel, numbers) {
    const rest = numbers.length > MAX_CHIPS && make("span.soft", `and ${numbers.length - MAX_CHIPS} more`);
    return [...numbers.slice(0, MAX_CHIPS).map((number) => taskButton(app, panel, number)), rest];
  }

  function activity(item, key, panel, children) {
    if (item.text) return make("pre", item.text);
    if (item.thought) return folded(key, [make("b", "Thinking"), make("span.soft.grow", item.thought.slice(0, 120))], make("pre.soft", item.thought));
    if (item.summary) return folded(key, [make("b", "Compacted"), make("span.soft.grow", `at ${item.at} tokens, to this summary`)], make("pre", item.summary));
    if (item.message) return make(".message", make("span.soft", "You told it"), make("pre", item.message));
    if (item.note) return make("p.note", item.note);
    if (!item.tool) {
      const asked = children.filter(([, child]) => child.stage === item.stage);
      return make("p", make("span.soft", "Delegated to "), chips(panel, asked.map(([number]) => number)));
    }
    const summary = [item.failed && mark("failed"), make("b", item.tool), make("span.grow", item.gist), make("span.soft", item.took)];
    return folded(key, summary, item.input && make("pre", item.input), item.result && make("pre", item.result));
  }

  function ending({ answer, answerTitle, error, supposed }, formatted) {
    const why = error && [make("h4", "Why it ended"), make("pre.error", error)];
    return [answer && answerOf(answer, answerTitle, supposed ? ".supposed" : "", formatted), why].flat();
  }

  function answerOf(text, heading, style, formatted) {
    if (!formatted) return [make("h4", heading), make(`pre.prose${style}`, text)];
    // Python has escaped the markup.
    const prose = Object.assign(make(`.prose${style}`), { innerHTML: formatted });
    const [raw, shown, button] = [make(`pre${style}`, text), make(""), make("button", "Raw text")];
    function show(isRaw) {
      app.view.showsRaw = isRaw;
      setAll(button, { "aria-pressed": isRaw, onclick: () => show(!isRaw) });
      shown.replaceChildren(isRaw ? raw : prose);
    }
    show(Boolean(app.view.showsRaw));
    return [make(".answer-title", make("h4", heading), button), shown];
  }

  return { element, update };
}

function figuresOf({ spans = [], spent = [], context }, now) {
  const times = {};
  for (const [phase, start, end] of spans) times[phase] = (times[phase] ?? 0) + Math.max((end ?? now) - start, 0);
  const phases = Object.keys(PHASES).filter((phase) => times[phase] > 0);
  const figures = [...phases.map((phase) => [duration(times[phase]), `${phase} time`]), ...spent];
  if (context) {
    const title = "At this limit, the agent's history is compacted.";
    const meter = context.share !== null && make("progress", { value: context.share, title, "aria-label": "Context used" });
    figures.push([context.size, ["context", meter]]);
  }
  return figures.map(([value, label]) => make("span", make("b", value), make("span.soft", label)));
}

function marked(pieces, styleOf) {
  const cite = ([words, source]) => make(`mark.${styleOf(source)}`, { title: `${source}: ${styleOf(source)}` }, words);
  return pieces.map((piece) => (Array.isArray(piece) ? cite(piece) : piece));
}

// The Handoff tab shows what a parent had seen beside what it gave to its subagent.

const MENU_CHARS = 70;

function handoffView(app, panel) {
  const onchange = () => app.select(panel, menu.value, { reveals: false });
  const menu = make("select", { onchange, "aria-label": "Handoff to" });
  const [tally, body] = [make("span.grow"), make(".halves")];
  const element = make(".handoff", make(".title", menu, tally), body);

  const knownTo = (task) => (task.knew ?? []).map((index) => app.state.get(panel, "known", `${task.parent}.${index}`));
  const sourcesIn = (items) => new Set(items.flatMap(({ text }) => text.filter(Array.isArray).map(([, source]) => source)));

  function update() {
    const tasks = app.state.group(panel, "task");
    const children = [...tasks].filter(([number]) => number !== "0");
    element.firstChild.hidden = !children.length;
    if (!children.length) return body.replaceChildren(make("p.soft", "Nothing was handed to a subagent."));
    // If no task is chosen, show the one whose parent had seen the most. That handoff is the most
    // likely to have lost something.
    const most = children.reduce((a, b) => ((b[1].knew?.length ?? 0) > (a[1].knew?.length ?? 0) ? b : a));
    const number = Number(app.chosenIn(panel)) && tasks.has(app.chosenIn(panel)) ? app.chosenIn(panel) : most[0];
    const name = (number) => nameOf(tasks.get(String(number)), number);
    const described = (number) => {
      const letters = [...(tasks.get(String(number)).description ?? "")];
      const shortened = letters.length > MENU_CHARS ? [...letters.slice(0, MENU_CHARS - 1), "…"] : letters;
      return letters.length ? `${shortened.join("")} (${name(number)})` : name(number);
    };
    redraw(menu, [tasks.size], () => {
      const groups = new Map();
      for (const [value, { parent }] of children) {
        if (!groups.has(parent)) groups.set(parent, make("optgroup", { label: `From ${parent ? described(parent) : name(parent)}` }));
        groups.get(parent).append(make("option", { value }, described(value)));
      }
      menu.replaceChildren(...groups.values());
    });
    menu.value = number;
    const task = tasks.get(number);
    redraw(body, [task], () => draw(task, name(task.parent), name(number)));
  }

  function draw(task, parent, child) {
    const [known, kept] = [knownTo(task), new Set(task.kept)];
    const sources = [...sourcesIn(known)];
    const dropped = sources.filter((source) => !kept.has(source)).length;
    const styleOf = (source) => (kept.has(source) ? "kept" : "dropped");
    const counts = [make("mark.kept", `${sources.length - dropped} passed on`), " ", make("mark.dropped", `${dropped} not passed on`)];
    tally.replaceChildren(...(sources.length ? ["Sources: ", ...counts] : [make("span.soft", "There was no source to pass on.")]));
    const items = known.flatMap(({ label, text }) => [make("p.soft", label), make("pre", marked(text, styleOf))]);
    const more = task.knewMore && make("p.soft", `Cut: ${task.knewMore} earlier results.`);
    const memory = task.remembers ? "It also has an earlier conversation." : "Its system prompt aside, this is all that it saw.";
    body.replaceChildren(
      make("", make("h4", `What ${parent} knew`), more, items, !known.length && make("p.soft", "No result yet.")),
      make("", make("h4", `What ${child} was given`), make("p.soft", memory), make("pre", marked(task.prompt, () => "kept"))),
    );
  }

  return { element, update };
}

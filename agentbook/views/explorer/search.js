// The search box finds tasks by their texts, and lists them. It needs no kernel, so it works the
// same in a live view and in a saved one.

const FIELDS = ["status", "agent", "description", "error", "answer", "prompt"];
const LISTED_HITS = 50;
const EXCERPT_CHARS = 160;
const CUT_NOTE = /\n\n\[Cut: [\d,]+ more characters\. [^\n]*\]$/;

function searchView(app) {
  const help = `Words, "a phrase", #12, or one field, as in status:failed. The fields are ${FIELDS.join(", ")}.`;
  const box = make("input", { type: "search", placeholder: "Find a task", "aria-label": "Find a task", title: help, spellcheck: "false" });
  const [tally, list] = [make("p.soft", { role: "status" }), make(".hits")];
  const element = make(".found", tally, list);
  const textsOf = new WeakMap();
  let [hits, numbers, verdicts, query] = [[], null, new WeakMap(), ""];

  // A task's entry is replaced when it changes, so a live frame searches only the changed ones.
  function match(task, number, terms) {
    if (!textsOf.has(task)) textsOf.set(task, searchedTexts(task));
    if (!verdicts.has(task)) verdicts.set(task, matchOf(textsOf.get(task), number, terms));
    return verdicts.get(task);
  }

  // This runs before the views are updated, because they show only what it has found.
  function update(panels) {
    if (query !== app.view.query) [query, verdicts] = [app.view.query, new WeakMap()];
    if (box.value !== query) box.value = query;
    const terms = termsOf(query);
    const runs = panels.map((panel) => [panel, app.state.group(panel, "task")]);
    box.hidden = runs.every(([, tasks]) => tasks.size < 2);
    element.hidden = box.hidden || !terms.length;
    [hits, numbers] = [[], element.hidden ? null : new Map(panels.map((panel) => [panel, new Set()]))];
    if (element.hidden) return;
    let [total, cut] = [0, 0];
    const leftOut = panels.reduce((sum, panel) => sum + app.state.get(panel, "about").leftOut, 0);
    for (const [panel, tasks] of runs) {
      for (const [number, task] of tasks) {
        // The top agent is no task, and its answer is on the page already.
        if (number === "0") continue;
        const found = match(task, number, terms);
        total += 1;
        cut += textsOf.get(task).isCut;
        if (!found) continue;
        hits.push({ panel, number, task, ...found });
        numbers.get(panel).add(number);
      }
    }
    hits.sort((a, b) => a.rank - b.rank || a.panel - b.panel || a.number - b.number);
    draw(total, cut, leftOut, panels.length > 1);
  }

  const position = () => hits.findIndex(({ panel, number }) => app.chosenIn(panel) === number);

  function draw(total, cut, leftOut, namesRuns) {
    const current = position();
    const first = Math.max(current, 0) - (Math.max(current, 0) % LISTED_HITS);
    const listed = hits.slice(first, first + LISTED_HITS);
    const count = (number) => `${number.toLocaleString("en")} ${number === 1 ? "task" : "tasks"}`;
    const summary = [
      hits.length ? `${hits.length.toLocaleString("en")} of ${count(total)}.` : "No task matches.",
      hits.length > LISTED_HITS && `These are ${first + 1} to ${first + listed.length}, and Enter goes on to the rest.`,
      cut && `Only the start of the long texts of ${count(cut)} is searched.`,
      leftOut && `The notebook has no texts of another ${count(leftOut)}.`,
      (cut || leftOut) && 'save("x.html") keeps them all.',
    ].filter(Boolean).join(" ");
    redraw(tally, [summary], () => (tally.textContent = summary));
    // Rows are kept between live frames, so that one is not replaced in the middle of a click.
    listed.forEach((hit, index) => {
      const row = list.children[index] ?? list.appendChild(make("button.hit", { tabindex: -1 }));
      row.onclick = () => app.jumpTo(hit.panel, hit.number);
      setAll(row, { "aria-current": first + index === current });
      redraw(row, [hit.task, query], () => row.replaceChildren(...rowOf(hit, namesRuns)));
    });
    while (list.children.length > listed.length) list.lastChild.remove();
  }

  function rowOf({ panel, number, task, field, text, pattern }, namesRuns) {
    const { titles, kind } = app.state.get("output", "about");
    const run = namesRuns && make("span.tag", kind === "session" ? app.state.get(panel, "about").prompt : titles[panel]);
    const isInTitle = !field || FIELDS.indexOf(field) <= FIELDS.indexOf("description");
    const description = field === "description" ? excerptOf(text, pattern) : task.description;
    const excerpt = isInTitle ? task.error?.slice(0, EXCERPT_CHARS) : [`${field}: `, ...excerptOf(text, pattern)];
    return [mark(task.status), make("b", nameOf(task, number)), run || "", make("span.about", description), make("span.soft.grow", excerpt)];
  }

  function step(direction) {
    if (!hits.length) return;
    const { panel, number } = hits.at((Math.max(position(), Math.min(-direction, 0)) + direction) % hits.length);
    app.jumpTo(panel, number);
    const row = list.querySelector('[aria-current="true"]');
    list.scrollTop = row.offsetTop - (list.clientHeight - row.offsetHeight) / 2;
  }

  box.oninput = () => {
    list.scrollTop = 0;
    app.find(box.value);
  };
  // Only the key that saves the notebook may reach it. Ctrl+Z or Shift+Enter would act on the cell.
  box.onkeydown = (event) => {
    const isSaving = event.key === "s" && (event.ctrlKey || event.metaKey);
    if (isSaving || (event.key === "Escape" && !box.value)) return;
    event.stopPropagation();
    const direction = { Enter: event.shiftKey ? -1 : 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(direction || event.key === "Escape")) return;
    event.preventDefault();
    if (direction) step(direction);
    else app.find("");
  };
  // The output that replaces a live one takes over the cursor. Otherwise the reader's next letters
  // would be commands to the notebook. A box that was removed has not been left by the reader.
  box.onfocus = () => (app.view.typingIn = box);
  box.onblur = () => setTimeout(() => box.isConnected && !box.matches(":focus") && app.view.typingIn === box && (app.view.typingIn = null));
  function takeCursor() {
    const old = app.view.typingIn;
    if (!old || old.isConnected || document.activeElement !== document.body) return;
    box.focus({ preventScroll: true });
    box.setSelectionRange(old.selectionStart, old.selectionEnd);
  }

  return { box, element, update, takeCursor, foundIn: (panel) => numbers?.get(panel) };
}

// Splits a query into words and quoted phrases, each of which may be tied to a field or be a number.
function termsOf(query) {
  const parts = query.normalize().matchAll(new RegExp(`(?:(${FIELDS.join("|")}):\\s*)?(?:["“]([^"”]*)["”]?|(\\S+))`, "gi"));
  return [...parts].flatMap(([, field, phrase, word]) => {
    const text = (phrase ?? word).trim();
    const pattern = patternOf(text);
    return text ? [{ fields: field ? [field.toLowerCase()] : FIELDS, pattern, number: !field && word?.match(/^#(\d+)$/)?.[1] }] : [];
  });
}

// The texts are raw Markdown and the reader sees them formatted, so "total cost" must find
// "**total** cost". A term that has such marks itself is taken as it is.
function patternOf(text) {
  const pieces = text.match(/[\p{L}\p{N}]+|\s+|./gsu) ?? [];
  const escaped = pieces.map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/, "\\s+"));
  return new RegExp(escaped.join(/[*_`~]/.test(text) ? "" : "[*_`~]{0,4}"), "iu");
}

function searchedTexts(task) {
  const prompt = task.prompt.map((piece) => (Array.isArray(piece) ? piece[0] : piece)).join("");
  const whole = { ...task, status: task.state ?? task.status, prompt };
  const texts = { isCut: false };
  for (const field of FIELDS) {
    const text = whole[field] ?? "";
    const note = text.slice(-100).match(CUT_NOTE)?.[0] ?? "";
    texts[field] = text.slice(0, text.length - note.length).normalize();
    texts.isCut ||= Boolean(note);
  }
  return texts;
}

// A task matches if it has every term. It is ranked by the term that is found latest in `FIELDS`,
// so that "failed" lists the tasks that failed before those that only say so.
function matchOf(texts, number, terms) {
  let found = { rank: -1 };
  for (const term of terms) {
    if (term.number === number) continue;
    const field = !term.number && term.fields.find((field) => term.pattern.test(texts[field]));
    if (!field) return null;
    const rank = FIELDS.indexOf(field);
    if (rank > found.rank) found = { rank, field, text: texts[field], pattern: term.pattern };
  }
  return found;
}

function excerptOf(text, pattern) {
  const { 0: words, index } = pattern.exec(text);
  const start = Math.max(index - 24, 0);
  const end = index + words.length;
  return [(start ? "…" : "") + text.slice(start, index), make("mark", words), text.slice(end, end + EXCERPT_CHARS)];
}

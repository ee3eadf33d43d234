// The script of the widget in questions.py. It draws each cell's open questions as a list, and sends
// the answers. Text is only ever inserted as a text node.

const POLL_MILLISECONDS = 100;
const SETTLE_MILLISECONDS = 400;
const LATE_MILLISECONDS = 1000;
const LINE_CLASSES = { "+": ".added", "-": ".removed", "@": ".remark", " ": "", "": "" };

function initialize({ model }) {
  const views = new Map();
  // By number, the answers that the kernel has not acted on yet.
  const given = new Map();
  let lists = new Map();
  let pings, isGone;
  // These are the last times at which a prompt had its box, and at which none lacked one.
  let [boxSeenAt, inOrderAt] = [-Infinity, performance.now()];

  function send(message) {
    try {
      model.send(message);
    } catch {
      stop();
    }
  }

  // JupyterLab keeps a widget whose kernel was restarted or whose notebook was closed, and only
  // sending shows that.
  const checkKernel = () => setTimeout(send, LATE_MILLISECONDS, { type: "shown" });

  function answer(number, key) {
    given.set(number, { key, at: performance.now() });
    send({ type: "answer", number, key });
    update();
  }

  function take() {
    lists = new Map(Object.entries(JSON.parse(model.get("lists"))));
    const open = new Set([...lists.values()].flatMap(({ questions }) => questions.map(({ number }) => number)));
    for (const number of given.keys()) if (!open.has(number)) given.delete(number);
    update();
  }

  // Places and prompts come and go with the notebook's outputs, so they are looked for each time.
  function update() {
    const [now, prompt, isPinged] = [performance.now(), model.get("prompt"), pings !== model.get("pings")];
    if (!prompt) inOrderAt = now;
    if (isGone || !(lists.size || views.size || isPinged)) return;
    const places = [...document.querySelectorAll(`[class^="${model.get("prefix")}"]`)];
    if (isPinged && (places.length || document.querySelector(".jp-Notebook"))) {
      pings = model.get("pings");
      send({ type: "shown" });
    }
    const box = promptBox(places, prompt);
    if (box) boxSeenAt = inOrderAt = now;
    const show = (view, list) => {
      // Between one prompt and the next there is no box, and the list must not jump away.
      const staysPut = !box && view.isInBox && now - boxSeenAt < SETTLE_MILLISECONDS;
      if (!staysPut && view.host.parentNode !== list.parent) {
        list.parent.prepend(view.host);
        if (list.parent === document.body) checkKernel();
      }
      view.isInBox = staysPut || list.parent === box;
      view.update(list, now - inOrderAt > LATE_MILLISECONDS);
    };
    reconcile(views, arranged(lists, places, box), () => listView(given, answer), show);
    if (box) answerThrough(box, given);
  }

  function stop() {
    isGone = true;
    clearInterval(timer);
    for (const view of views.values()) view.remove();
  }

  const timer = setInterval(update, POLL_MILLISECONDS);
  model.on("change:lists", take);
  model.on("comm_live_update", checkKernel);
  take();
  return stop;
}

// Gives each list the element to draw it in. The first list has the question that a prompt asks, so
// it goes into the prompt's box. Those with no place on the page float above it, as one list.
function arranged(lists, places, box) {
  const found = new Map();
  for (const [name, list] of lists) {
    const parent = (!found.size && box) || places.find((place) => place.className === name);
    const key = parent ? name : "";
    const { count, questions } = found.get(key) ?? { count: 0, questions: [] };
    found.set(key, { count: count + list.count, questions: [...questions, ...list.questions], parent: parent ?? document.body });
  }
  return found;
}

// Finds the box in which JupyterLab or Notebook shows `input(prompt)`. Another kernel's notebook may
// have the same prompt, so a box is only taken if there is no doubt.
function promptBox(places, prompt) {
  if (!prompt) return null;
  const notebooks = places.map((place) => place.closest(".jp-Notebook"));
  const isHere = (box) => !notebooks.length || notebooks.includes(box.closest(".jp-Notebook"));
  const asksIt = (box) => (box.prompt ?? labelOf(box)?.textContent)?.trim() === prompt.trim();
  // A box that has been answered stays in the page for a moment.
  const isOpen = (box) => !box.closest(".jp-OutputArea-stdin-hiding");
  const boxes = [...document.querySelectorAll(".jp-Stdin")].filter(isOpen).filter(isHere).filter(asksIt);
  return boxes.length === 1 ? boxes[0] : null;
}

const labelOf = (box) => box.querySelector(".jp-Stdin-prompt")?.firstChild;

// A kernel that waits in `input()` reads no widget's messages, so an answer is typed into its box.
function answerThrough(box, given) {
  if (!box.prompt) {
    box.prompt = labelOf(box).textContent;
    labelOf(box).textContent = `Or type an answer to the first ${box.prompt.slice(box.prompt.lastIndexOf("["))}`;
  }
  const [next] = given;
  if (!next || box.isAnswered) return;
  const [number, { key }] = next;
  const input = box.querySelector("input");
  box.isAnswered = true;
  input.value = `${key} ${number}`;
  input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", keyCode: 13 }));
}

function listView(given, answer) {
  const [title, stack, more] = [make("summary", { "aria-live": "polite" }), make(""), make("p.soft.more")];
  const root = make("details.explorer", { open: "", tabindex: -1 }, title, make(".questions", stack, more));
  const host = make(".agentbook-approvals");
  const cards = new Map();
  let movedAt = -Infinity;
  host.attachShadow({ mode: "open" }).append(make("style", STYLE), root);
  // Stop key presses here. Otherwise JupyterLab would take Enter on a button as a cell command.
  root.onkeydown = (event) => event.ctrlKey || event.metaKey || event.shiftKey || event.key === "Escape" || event.stopPropagation();

  function update({ count, questions, parent }, mustType) {
    const open = new Map(questions.map((question) => [question.number, question]));
    // When a question goes, the next slides under the pointer. A second click must not answer it.
    if ([...cards.keys()].some((number) => !open.has(number))) movedAt = performance.now();
    const isSettled = performance.now() - movedAt > SETTLE_MILLISECONDS;
    const choose = (number, key) => {
      root.focus({ preventScroll: true });
      answer(number, key);
    };
    const add = (number) => stack.appendChild(questionCard(open.get(number), choose));
    reconcile(cards, open, add, (card, { number }) => card.update(given.get(number), isSettled, mustType));
    redraw(title, [count], () => (title.textContent = count === 1 ? "1 call waits for your approval" : `${count} calls wait for your approval`));
    const rest = count - questions.length;
    redraw(more, [rest], () => (more.textContent = rest ? `${rest} more will be listed as you answer these.` : ""));
    // Light text means a dark theme. JupyterLab gives the page's body no colour of its own.
    host.style.color = "var(--jp-content-font-color1, inherit)";
    const [red, green, blue] = getComputedStyle(host).color.match(/[\d.]+/g) ?? [];
    root.classList.toggle("dark", Number(red) + Number(green) + Number(blue) > 382);
    root.classList.toggle("floating", parent === document.body);
  }
  return { host, update, remove: () => host.remove() };
}

function questionCard({ number, heading, origin, summary, lines, choices }, choose) {
  const buttons = Object.entries(choices).map(([key, label]) => {
    const onclick = ({ target, detail }) => target.ariaDisabled === "true" || detail > 1 || choose(number, key);
    return make("button", { onclick }, label);
  });
  const status = make("p.soft", { role: "status" });
  const details = lines.length > 0 && make(".lines", stretchesOf(lines));
  const card = make("article.question", make("p", make("b", heading)), make("p.soft", origin), make("p.summary", summary), details, make(".choices", buttons), status);

  card.update = (answer, isSettled, mustType) => {
    const isLate = Boolean(answer) && performance.now() - answer.at > LATE_MILLISECONDS;
    card.classList.toggle("answered", Boolean(answer) || mustType);
    for (const button of buttons) setAll(button, { "aria-disabled": Boolean(answer) || mustType || !isSettled });
    redraw(status, [isLate, mustType], () => {
      const late = isLate ? `You chose “${choices[answer.key]}”. The kernel is busy, and acts on it as soon as it is free.` : "";
      status.textContent = mustType ? "Type the answer at the prompt of the running cell." : late;
    });
  };
  return card;
}

// Neighbouring lines of one kind share an element, so that a file of many lines is drawn quickly.
function stretchesOf(lines) {
  const stretches = [];
  for (const [marker, text] of lines) {
    if (stretches.at(-1)?.marker !== marker) stretches.push({ marker, texts: [] });
    stretches.at(-1).texts.push(marker && marker !== "@" ? `${marker} ${text}` : text);
  }
  return stretches.map(({ marker, texts }) => make(LINE_CLASSES[marker], texts.join("\n")));
}

export default { initialize };

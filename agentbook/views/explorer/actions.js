// The inspector's actions on a task. Each shows the line of Python that does the same. The kernel
// never runs that line: it gets the action's parts, and makes the same call (magics/actions.py).

const ANSWER_MILLISECONDS = 700;

// `call` gets the task's number and the text as a literal, which is null for an unchanged prompt.
const ACTIONS = {
  prompt: {
    label: "Edit prompt",
    verb: "Rerun",
    field: "Prompt",
    help: "Runs this task again in a fork, and then the agents that get its result. All else is reused.",
    call: (number, text) => `rerun(${number}${text ? `, prompt=${text}` : ""})`,
  },
  result: {
    label: "Edit result",
    verb: "Rerun",
    field: "Result",
    help: "Supposes that this task gave this result, and goes on from there in a fork. All else is reused.",
    call: (number, text) => `rerun(${number}, result=${text})`,
  },
  ask: {
    label: "Ask",
    verb: "Send",
    field: "Question",
    help: "The subagent answers in a fork, and remembers its work.",
    call: (number, text) => `ask(${number}, ${text})`,
  },
  tell: {
    label: "Tell",
    verb: "Send",
    field: "Message",
    help: "The agent reads this before its next request.",
    call: (number, text) => `tell(${text}${number ? `, task=${number}` : ""})`,
  },
  cancel: {
    label: "Cancel task",
    verb: "Cancel it",
    help: "Ends this task and those below it. Its parent is told, and the rest go on.",
    call: (number) => `cancel(task=${number})`,
  },
};

// A JSON string is a Python string too. Invisible characters are escaped as well, because an editor
// may drop them, and IPython takes some of them for the end of a line.
function pythonLiteral(text) {
  const escaped = (character) => `\\U${character.codePointAt(0).toString(16).padStart(8, "0")}`;
  return JSON.stringify(text).replace(/(?! )[\p{C}\p{Z}]/gu, escaped);
}

// A task that has ended can be rerun or asked only once its run has ended too.
const actionsOn = ({ actions = [], status }, { isLive }) => (isLive === ["queued", "running"].includes(status) ? actions : []);

function actionsView(app) {
  const [buttons, holder] = [make(".buttons"), make("")];
  let form;

  function update(panel, number, task) {
    const runId = app.state.get(panel, "about").id;
    const keyOf = (name) => `${runId}/${task.id}/${name}`;
    const open = Object.keys(ACTIONS).find((name) => keyOf(name) === app.view.action);
    const names = actionsOn(task, app.state.get(panel, "about"));
    const button = (name) => {
      const onclick = () => {
        app.openAction(name === open ? null : keyOf(name));
        (holder.querySelector("textarea") ?? buttons.children[names.indexOf(name)]).focus();
      };
      return make("button", { onclick, "aria-expanded": name === open }, ACTIONS[name].label);
    };
    redraw(buttons, [keyOf(open), names.join()], () => buttons.replaceChildren(...names.map(button)));
    // A live frame must not replace the form, or the reader would lose the cursor while typing.
    redraw(holder, [keyOf(open), number], () => {
      const draft = open && ((app.view.drafts ??= {})[keyOf(open)] ??= {});
      form = open && actionForm(app, panel, Number(number), open, draft);
      holder.replaceChildren(form?.element ?? "");
    });
    form?.update();
  }
  return { element: make(".actions", buttons, holder), update };
}

// `draft` has what the reader typed and how the kernel replied. It outlives the form.
function actionForm(app, panel, number, name, draft) {
  const { verb, field, help, call } = ACTIONS[name];
  const task = () => app.state.get(panel, "task", number);
  const about = app.state.get(panel, "about");
  const target = { run: about.id, task: number };
  const box = make("textarea", { "aria-label": field ?? "", rows: 3, oninput: edit, onkeydown });
  const submit = make("button.primary", { onclick: act }, verb);
  const [line, status] = [make("code"), make("p.grow", { role: "status" })];
  const copy = make("button", { onclick: () => copyText(line, copy) }, "Copy");
  const parts = [make("p.soft", help), field && box, make(".line", line, copy), make(".buttons", submit, status)];
  // The run's variable may change while the form is open, so the kernel is asked for it again.
  const element = make(".form", { onpointerenter: describe, onfocusin: describe }, parts);
  let [expression, start] = [about.expression, startOf(task(), name)];
  let [isConnected, isLate, refusal] = [false, false, null];
  const unanswered = new Set();

  const isUnchanged = () => name === "prompt" && (draft.text === undefined || draft.text === start);

  // Sends a request, and notes whether the kernel's first reply is late.
  function request(message, listen) {
    const id = app.bridge()?.({ ...target, ...message }, (reply) => {
      if (unanswered.delete(id)) isLate = false;
      listen(reply);
      update();
    });
    if (id) unanswered.add(id);
    setTimeout(() => {
      isLate ||= unanswered.has(id);
      update();
    }, ANSWER_MILLISECONDS);
    return id;
  }

  function describe() {
    if (unanswered.size) return;
    request({ type: "describe", text: start === null && name }, (reply) => {
      [isConnected, refusal] = [!reply.error, reply.error];
      expression = reply.expression ?? expression;
      if (start !== null || reply.text === undefined) return;
      start = reply.text;
      box.value = draft.text ?? start;
    });
  }

  function edit() {
    Object.assign(draft, { text: box.value, reply: null });
    copy.textContent = "Copy";
    update();
  }

  function act() {
    let show;
    Object.assign(draft, { reply: null, isSending: true });
    const id = request({ type: name, text: isUnchanged() ? null : draft.text ?? start ?? "" }, (reply) => {
      if (reply.error || reply.done) Object.assign(draft, { reply, isSending: false });
      if (!(reply.changes || reply.html)) return;
      show ??= newRunView(app, line.textContent, reply, (click) => app.bridge()?.({ type: "click", output: id, click }));
      show(reply);
    });
    draft.isSending &&= Boolean(id);
    update();
  }

  // No key may reach the notebook, where Ctrl+Z or Shift+Enter would act on the cell.
  function onkeydown(event) {
    if (event.key === "Escape") return;
    event.stopPropagation();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    if (!submit.hidden) submit.click();
  }

  function statusText() {
    if (draft.reply) return draft.reply.error ?? draft.reply.done;
    if (submit.hidden) return "This task has ended.";
    if (!app.bridge()) return "This button needs the kernel that showed this run. Copy the line into a cell instead.";
    if (isLate && draft.isSending) return "Waiting for the kernel. This happens as soon as it is free.";
    if (isLate) return "This button needs the kernel, which has not answered. It may be busy with a cell.";
    return refusal ?? "";
  }

  function update() {
    if (!task()) return;
    const text = isUnchanged() ? null : pythonLiteral(draft.text ?? start ?? "");
    const code = `${expression}.${call(number, text)}`;
    redraw(line, [code], () => (line.textContent = code));
    box.placeholder = start === null ? "The text was cut to fit the notebook. Write a new one here." : "";
    submit.hidden = !actionsOn(task(), app.state.get(panel, "about")).includes(name);
    submit.disabled = !(isConnected && app.bridge()) || isLate || Boolean(draft.isSending);
    status.classList.toggle("error", Boolean(draft.reply?.error));
    redraw(status, [statusText()], () => (status.textContent = statusText()));
  }

  box.value = draft.text ?? start ?? "";
  describe();
  return { element, update };
}

// The text that an action's box starts with, or null if the output has only a part of it.
function startOf(task, name) {
  if (task.cut?.includes(name)) return null;
  const prompt = task.prompt.map((piece) => (Array.isArray(piece) ? piece[0] : piece)).join("");
  return task.starts?.[name] ?? { prompt, result: task.answer }[name] ?? "";
}

async function copyText(element, button) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(element);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
}

// Adds the run that an action started below the explorer. It returns the function that takes the
// kernel's replies: live frames, and at last the finished output, which Python has escaped.
function newRunView(app, code, { warnings, place }, send) {
  const body = make("");
  const note = (text, style) => make("", { style: `font-size:12px;${style}` }, text);
  const heading = [
    note("This output is not saved with the notebook. In a cell, this line does the same:", "opacity:0.72"),
    note(code, "font-family:monospace;white-space:pre-wrap;overflow-wrap:anywhere;max-height:6em;overflow:auto;margin-bottom:8px"),
    ...warnings.map((text) => note(text, "padding:4px 10px;margin:4px 0;border-radius:6px;background:#dc8c0029")),
    // The list of the run's questions is drawn into this element (questions.js).
    place && make(`.${place}`),
  ];
  const section = make(".agentbook-new-run", { style: "margin-top:16px;padding-top:12px;border-top:1px solid #8886" }, heading, body);
  const showFrame = liveView(body, send);
  app.addBelow(section);
  requestAnimationFrame(() => section.scrollIntoView({ block: "nearest", behavior: "smooth" }));
  return ({ changes, at, html }) => {
    if (html) body.replaceChildren(document.createRange().createContextualFragment(html));
    else showFrame(Object.entries(changes), at);
  };
}

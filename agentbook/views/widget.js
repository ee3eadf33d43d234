// Python lays out, draws and escapes everything. This file only puts changed fragments in place.

const SVG = "http://www.w3.org/2000/svg";
const MOST_COLUMNS = 3;

function addColumn(root) {
  const element = root.appendChild(document.createElement("div"));
  const head = element.appendChild(document.createElement("div"));
  const svg = element.appendChild(document.createElementNS(SVG, "svg"));
  const foot = element.appendChild(document.createElement("div"));
  svg.setAttribute("class", "agentbook");
  svg.setAttribute("role", "img");
  const layers = [0, 1, 2].map(() => svg.appendChild(document.createElementNS(SVG, "g")));
  return { head, svg, foot, layers };
}

function addButton(parent, label, model, message) {
  const button = parent.appendChild(document.createElement("button"));
  button.textContent = label;
  button.onclick = () => {
    button.disabled = true;
    model.send(message);
  };
}

// One at a time, and never replaced while it is open, so that a click cannot hit another question.
function showQuestions(el, model) {
  const box = el.insertBefore(document.createElement("div"), el.firstChild);
  const acknowledged = new Set();
  let shown;

  function update() {
    const questions = model.get("questions");
    for (const { number } of questions.filter(({ number }) => !acknowledged.has(number))) {
      acknowledged.add(number);
      model.send({ type: "shown", number });
    }
    if (questions.some(({ number }) => number === shown)) return;
    box.replaceChildren();
    box.className = questions.length ? "agentbook-question mathjax_ignore" : "";
    if (!questions.length) return;
    const { number, text } = questions[0];
    shown = number;
    box.appendChild(document.createElement("pre")).textContent = text;
    addButton(box, "Allow", model, { type: "answer", number, allowed: true });
    addButton(box, "Refuse", model, { type: "answer", number, allowed: false });
  }

  model.on("change:questions", update);
  update();
}

const written = new WeakMap();

function write(element, markup) {
  if (written.get(element) !== markup) {
    written.set(element, markup);
    element.innerHTML = markup;
  }
}

function render({ model, el }) {
  const root = el.appendChild(document.createElement("div"));
  root.className = "agentbook-live";
  const columns = [];
  const holders = new Map();

  function updateColumns() {
    model.get("columns").forEach(({ head, foot, width, height, description }, index) => {
      const column = (columns[index] ??= addColumn(root));
      write(column.head, head);
      write(column.foot, foot);
      column.svg.setAttribute("width", width);
      column.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
      column.svg.setAttribute("aria-label", description);
    });
    const count = Math.min(columns.length, MOST_COLUMNS);
    root.style.gridTemplateColumns = `repeat(${count}, minmax(0, 1fr))`;
  }

  function updateFragments() {
    const fragments = { ...model.get("base"), ...model.get("patch") };
    for (const [key, holder] of holders) {
      if (!fragments[key]) {
        holder.remove();
        holders.delete(key);
      }
    }
    for (const [key, fragment] of Object.entries(fragments)) {
      if (!fragment) continue;
      if (!holders.has(key)) {
        const [, column, layer] = key.match(/^(\d+):(\d)/);
        const holder = document.createElementNS(SVG, "g");
        holders.set(key, columns[column].layers[layer].appendChild(holder));
      }
      write(holders.get(key), fragment);
    }
  }

  function update() {
    updateColumns();
    updateFragments();
  }

  if (model.get("stoppable")) {
    addButton(root, "Stop", model, { type: "stop" });
    showQuestions(el, model);
  }
  model.on("change:columns change:base change:patch", update);
  update();
}

export default { render };

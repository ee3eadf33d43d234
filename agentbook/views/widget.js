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

function addStopButton(root, model) {
  const button = root.appendChild(document.createElement("button"));
  button.textContent = "Stop";
  button.onclick = () => {
    button.disabled = true;
    model.send("stop");
  };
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

  if (model.get("stoppable")) addStopButton(root, model);
  model.on("change:columns change:base change:patch", update);
  update();
}

export default { render };

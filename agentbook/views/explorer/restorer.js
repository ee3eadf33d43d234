// The script of the widget in restorer.py. While a run goes, it has the cell show the live widget
// and the file hold what has finished. At the end it puts the finished output in their place.

const WIDGET = "application/vnd.jupyter.widget-view+json";
const QUESTIONS_PLACE = /^<div class="agentbook-questions-[0-9a-f-]+"><\/div>$/;
const KERNEL_IS_GONE = ["restarting", "autorestarting", "terminating", "dead"];

function initialize({ model }) {
  const context = model.widget_manager?.context;
  // Only JupyterLab and Notebook 7 give a widget its notebook.
  if (!context?.model?.cells) return;
  const { model: notebook, sessionContext: session } = context;
  const outputs = new Map();
  const executionsShown = new Set();
  let beingSaved = [];

  const cellOf = (output) => [...notebook.cells].find((cell) => cell.id === output.cell);
  const outputsOf = (cell) => Array.from({ length: cell.outputs?.length ?? 0 }, (_, index) => cell.outputs.get(index));

  // An output has its id in its metadata until it has ended. A cell that was copied has it too.
  function placesOf({ id }) {
    const inCell = (cell) => outputsOf(cell).flatMap(({ metadata }, index) => (metadata.agentbook?.output === id ? [[cell, index]] : []));
    return [...notebook.cells].flatMap(inCell);
  }

  function receive({ json }) {
    const output = JSON.parse(json);
    const isNew = !outputs.has(output.id);
    outputs.set(output.id, output);
    // In the page that asked for it, an output is missing only if the user or the cell removed it.
    if (isNew && output.page !== session.session?.kernel?.clientId && !placesOf(output).length) add(output);
    if (placesOf(output).length) executionsShown.add(output.execution);
    write(output);
  }

  // Adds an output that is newer than the file which this page has read.
  function add(output) {
    const cell = cellOf(output);
    if (!cell?.outputs) return;
    if (output.execution ? cell.sharedModel.getSource() !== output.source : !cell.outputs.length) return;
    // The file may have it after all, if the kernel never heard of the last save.
    if (outputsOf(cell).some(({ data }) => data["text/html"] === output.saved["text/html"])) return;
    if (output.isFirst && !executionsShown.has(output.execution)) cell.outputs.clear();
    cell.outputs.add(displayOf({ "text/plain": "" }, output.id));
  }

  function write(output) {
    const saved = displayOf(output.saved, output.isLive && output.id);
    for (const [cell, index] of placesOf(output)) {
      const isWidget = () => WIDGET in cell.outputs.get(index).data;
      const isSaved = () => {
        const { data } = cell.sharedModel.getOutputs()[index];
        return !(WIDGET in data) && data["text/html"] === saved.data["text/html"];
      };
      if (!cell.trusted) trust(cell, index, saved);
      const showsWidget = output.view && cell.trusted;
      if (showsWidget && !isWidget()) cell.outputs.set(index, { ...saved, data: { ...output.view, ...saved.data } });
      if (output.isLive && isSaved() && (showsWidget || !isWidget())) continue;
      // A silent change reaches the file and not the screen, so the widget is left as it is.
      if (showsWidget) cell.sharedModel.updateOutputs(index, index + 1, [saved], "silent-change");
      else cell.outputs.set(index, saved);
      notebook.dirty = true;
    }
  }

  // An output from the kernel is trusted, but trust is given to a whole cell. So it is given only
  // once nothing that came from the file could run a script.
  function trust(cell, index, saved) {
    if (!outputsOf(cell).every((output, at) => at === index || isInert(output))) return;
    cell.outputs.set(index, saved);
    cell.trusted = true;
  }

  function send(message) {
    try {
      model.send(message);
    } catch {
      // This widget was read from the notebook's metadata, or its kernel is gone.
    }
  }

  function noteSave(_, state) {
    const isHere = (output) => !output.isLive && (!output.cell || cellOf(output));
    if (state === "started") beingSaved = [...outputs.values()].filter(isHere).map(({ id }) => id);
    if (state !== "completed" || !beingSaved.length) return;
    send({ type: "saved", outputs: beingSaved });
    for (const id of beingSaved) outputs.set(id, { id });
  }

  function stop() {
    for (const [signal, listener] of connections) signal.disconnect(listener);
    if (context.isDisposed) return;
    for (const output of live()) write({ ...output, view: null });
  }

  const live = () => [...outputs.values()].filter(({ isLive }) => isLive);
  const connections = [
    [context.saveState, noteSave],
    // A cell that is moved or pasted is made anew, from what the file would hold.
    [notebook.cells.changed, () => queueMicrotask(() => [...outputs.values()].filter(({ saved }) => saved).forEach(write))],
    [session.connectionStatusChanged, (_, status) => status === "connected" && send({ type: "opened" })],
    [session.statusChanged, (_, status) => KERNEL_IS_GONE.includes(status) && stop()],
    [session.kernelChanged, stop],
  ];
  for (const [signal, listener] of connections) signal.connect(listener);
  model.on("msg:custom", receive);
  send({ type: "opened" });
  return stop;
}

// Says whether an output is plain text, or the empty element that questions.py leaves for its list.
function isInert({ type, data }) {
  if (["stream", "error"].includes(type)) return true;
  const isPlace = (html) => typeof html === "string" && QUESTIONS_PLACE.test(html);
  return Object.entries(data).every(([mimetype, value]) => mimetype === "text/plain" || (mimetype === "text/html" && isPlace(value)));
}

function displayOf(data, id) {
  return { output_type: "display_data", data, metadata: id ? { agentbook: { output: id } } : {} };
}

export default { initialize };

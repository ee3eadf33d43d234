// Starts the explorer of a widget, and hands it each frame's changes.

function render({ model, el }) {
  const show = liveView(el, (message) => model.send(message));
  // A page that opens in mid-run may lack some entries, until the kernel sends them all again.
  const entry = (number) => (model.get(`part${number}`) ? [JSON.parse(model.get(`part${number}`))] : []);
  const take = (numbers) => show(numbers.flatMap(entry), model.get("frame").at);
  take([...Array(model.get("frame").count).keys()]);
  model.on("change:frame", () => take(model.get("frame").changed));
}

export default { render };

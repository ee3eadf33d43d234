// Starts the explorer of a widget, and applies each frame's changes once for each screen refresh.

function render({ model, el }) {
  const host = el.appendChild(make(".agentbook-live"));
  const [state, slots] = [new State(), new Map()];
  const take = (numbers) => state.take(numbers.map((number) => JSON.parse(model.get(`part${number}`))));
  let isDue = false;

  function fillSlots() {
    const add = (slot) => host.appendChild(make("", { slot }));
    const write = (slot, markup) => redraw(slot, [markup], () => (slot.innerHTML = markup));
    reconcile(slots, state.group("scene", "slot"), add, write);
    host.dataset.drawn = model.get("frame").at;
  }

  take([...Array(model.get("frame").count).keys()]);
  fillSlots();
  const update = explore(host, state, (message) => model.send(message));
  model.on("change:frame", () => {
    take(model.get("frame").changed);
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      fillSlots();
      update();
    });
  });
}

export default { render };

// Starts a live explorer in `parent`, and returns the function that takes each frame's changed
// entries. They are drawn once for each screen refresh.

function liveView(parent, send) {
  const SILENCE_MILLISECONDS = 8000;
  const host = parent.appendChild(make(".agentbook-live"));
  const [state, slots] = [new State(), new Map()];
  const standIn = make("");
  let update, isDue, time, silence;

  // Frames come many times a second. Without them, nothing says that the run is still going.
  function showUnfinished() {
    standIn.innerHTML = state.get("output", "unfinished");
    host.replaceWith(standIn);
  }

  // The output's script runs in the document before it moves, since `parent` may be in a shadow tree.
  function showFinished(html) {
    const output = document.body.appendChild(make(""));
    output.append(document.createRange().createContextualFragment(html));
    parent.replaceChildren(output);
  }

  function draw() {
    const add = (slot) => host.appendChild(make("", { slot }));
    const write = (slot, markup) => redraw(slot, [markup], () => (slot.innerHTML = markup));
    isDue = false;
    reconcile(slots, state.group("output", "slot"), add, write);
    host.dataset.drawn = time;
    if (update) update();
    else update = explore(host, state, send);
  }

  return (entries, at) => {
    state.take(entries);
    time = at;
    clearTimeout(silence);
    const finished = state.get("output", "finished");
    if (finished) return showFinished(finished);
    if (state.get("output", "unfinished")) silence = setTimeout(showUnfinished, SILENCE_MILLISECONDS);
    standIn.replaceWith(host);
    if (!update) draw();
    else isDue ||= Boolean(requestAnimationFrame(draw));
  };
}

// Starts the explorer of a saved output, whose state is packed into an element of its own.

class SavedExplorer extends HTMLElement {
  async connectedCallback() {
    const carrier = this.closest("[data-state]");
    const host = carrier.parentElement;
    const state = new State();
    state.take(Object.entries(JSON.parse(await unpack(carrier.dataset.state))));
    if (host.shadowRoot) return;
    host.append(...host.querySelectorAll("[slot]"));
    explore(host, state);
  }
}

if (!customElements.get(TAG)) customElements.define(TAG, SavedExplorer);

// Shows the page that Python wrote, and reports each button that is pressed, by click or by key.
// In an exam it also runs the clock. Only Python decides that the time is up.

const PATIENCE_MS = 4000;
const SILENT =
  "The kernel is not answering. If it is busy, wait. If it was restarted, run this cell again: " +
  "your earlier answers are kept.";

function render({ model, el }) {
  const host = el.appendChild(document.createElement("div"));
  Object.assign(host, { className: "agentbook-quiz", tabIndex: 0, ariaLive: "polite" });
  host.style.cssText = "max-width:760px;outline:none;color:var(--jp-content-font-color1,inherit)";
  // Turn off JupyterLab's shortcuts here. Otherwise "b" would add a cell, and "1" would turn this
  // cell into a heading.
  host.dataset.lmSuppressShortcuts = "true";

  const warning = el.appendChild(document.createElement("div"));
  Object.assign(warning, { role: "alert", hidden: true, textContent: SILENT });
  warning.className = "agentbook-quiz-warning";

  // How far the kernel's clock is ahead of the browser's, in seconds.
  let skew = 0;
  let unanswered = null;

  // With null for the key, this only asks for the current page.
  function send(key) {
    unanswered ??= setTimeout(() => (warning.hidden = false), PATIENCE_MS);
    model.send({ number: model.get("page").number, key });
  }

  function press(button) {
    if (!button) return;
    host.focus({ preventScroll: true });
    send(button.dataset.key);
  }

  function tick() {
    const clock = host.querySelector("[data-deadline]");
    if (!clock) return;
    const left = Math.max(0, Math.ceil(clock.dataset.deadline - Date.now() / 1000 - skew));
    clock.textContent = `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} left`;
    if (left === 0 && unanswered === null) send(null);
  }

  // Ignore the second click of a double click, which would answer the next page.
  host.addEventListener("click", (event) => event.detail < 2 && press(event.target.closest("button")));
  host.addEventListener("keydown", (event) => {
    const isEnter = event.key === "Enter" || event.key === " ";
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (isEnter && (event.target !== host || event.shiftKey)) return;
    const key = isEnter ? "" : event.key.toLowerCase();
    const button = [...host.querySelectorAll("button")].find((one) => one.dataset.key === key);
    if (!button) return;
    event.preventDefault();
    event.stopPropagation();
    press(button);
  });

  function draw() {
    // Move the focus to the host first. If a focused button is removed, the focus is lost with it,
    // and the keys stop working.
    if (host.matches(":focus-within")) host.focus({ preventScroll: true });
    host.innerHTML = model.get("page").html;
  }

  model.on("change:page", () => {
    clearTimeout(unanswered);
    unanswered = null;
    warning.hidden = true;
    skew = model.get("page").sent - Date.now() / 1000;
    draw();
  });
  draw();
  // After a reload, the page is as old as the last press, and so is the time that came with it.
  if (host.querySelector("[data-deadline]")) send(null);
  const ticking = setInterval(tick, 250);
  return () => clearInterval(ticking);
}

export default { render };

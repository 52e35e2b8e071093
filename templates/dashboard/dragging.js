// Dragging a card to a lane: with a mouse at once, and with a finger after a short hold, so that a swipe still scrolls.

const HOLD_MS = 300;
const SLIP = 6; // pixels

/** For a `pointerdown`. Calls `lift()` when the drag starts, `hover(lane)` as it goes, and `drop(lane)` at its end. */
export function drag(down, { lift, hover, drop }) {
  if (down.button !== 0 || down.target.closest("button, input, select, form")) return;
  const listening = new AbortController();
  const on = (name, act) => addEventListener(name, act, { signal: listening.signal, passive: false, capture: true });
  let lifted = false;
  const start = () => {
    lifted = true;
    follow(down);
    lift();
  };
  const timer = down.pointerType === "mouse" ? null : setTimeout(start, HOLD_MS);
  const end = (lane) => {
    clearTimeout(timer);
    listening.abort();
    if (lifted) drop(lane);
  };
  on("pointermove", (event) => {
    if (!lifted && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > SLIP) (timer ? end : start)();
    if (!lifted) return;
    follow(event);
    hover(laneAt(event));
  });
  on("pointerup", (event) => {
    if (lifted) swallowClick();
    end(laneAt(event));
  });
  on("pointercancel", () => end());
  on("keydown", ({ key }) => key === "Escape" && end());
  for (const name of ["touchmove", "contextmenu"]) on(name, (event) => lifted && event.cancelable && event.preventDefault());
}

const laneAt = ({ clientX, clientY }) => document.elementFromPoint(clientX, clientY)?.closest("[data-drop]")?.dataset.drop;

function follow({ clientX, clientY }) {
  document.body.style.setProperty("--pointer", `${clientX}px ${clientY}px`);
}

/** Letting go over the card's own title would otherwise open it. */
function swallowClick() {
  const swallow = (event) => event.preventDefault();
  addEventListener("click", swallow, true);
  setTimeout(() => removeEventListener("click", swallow, true));
}

// A browser decides whether a touch may be kept from scrolling when it begins, so a listener must be there by then.
addEventListener("touchmove", () => {}, { passive: false });

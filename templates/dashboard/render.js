// Drawing without disturbing the reader: the keyboard keeps its place, and so does what is under the pointer.

import { patch } from "dom.js";
import { redraw } from "state.js";

const PRESSABLE = "button, .button, label.choice";
const REACTION_MS = 700; // a click that comes this soon after a button appeared was aimed at something else

let pointer = null;
let steadied = null;
let slack = 0;

const pointed = () => pointer && document.elementFromPoint(pointer.x, pointer.y);

function track(place) {
  pointer = place;
  const list = pointed()?.closest("main") && listAround(pointed());
  if (list === steadied) return;
  steadied = list;
  redraw(); // the list that the pointer has left may now catch up
}

function listAround(node) {
  return !node || node.sketch?.attributes.steady ? node : listAround(node.parentElement);
}

for (const act of ["pointermove", "pointerdown"]) addEventListener(act, (event) => track({ x: event.clientX, y: event.clientY }), true);
document.documentElement.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && track(null));
addEventListener("touchmove", () => track(null), { passive: true });
addEventListener("navigated", () => {
  pointer = null;
  setSlack(0, 0);
  scroller().scrollTo(0, 0);
});

/** On a phone it is `main` that scrolls, which leaves the toasts a place of their own. */
function scroller() {
  const main = document.querySelector("main");
  return main && getComputedStyle(main).overflowY === "auto" ? main : document.scrollingElement;
}

export function render(root, wanted) {
  const target = pointed();
  const anchor = target?.closest(`${PRESSABLE}, input, textarea, select, .todo`);
  const top = anchor?.getBoundingClientRect().top;
  const focused = document.activeElement;
  const places = [];
  for (let node = focused; node; node = node.parentElement) if (node.dataset.focus) places.push(node.dataset.focus);
  patch(root, wanted, target);
  if (anchor?.isConnected) holdStill(anchor, anchor.getBoundingClientRect().top - top);
  disarm(target?.closest(PRESSABLE));
  if (focused && !focused.isConnected) refocus(focused, places);
}

/** Scroll by as much as `anchor` has moved. A page that cannot scroll that far is padded until it can. */
function holdStill(anchor, moved) {
  if (Math.abs(moved) < 1 || anchor.closest(".notices, .sidebar")) return;
  const panel = anchor.closest(".panel");
  if (panel) return panel.scrollBy(0, moved);
  const page = scroller();
  const wanted = page.scrollTop + moved - slack;
  setSlack(Math.max(0, -wanted), Math.max(0, wanted) + page.clientHeight);
  page.scrollTop = Math.max(0, wanted);
}

function setSlack(above, height) {
  slack = above;
  document.body.style.setProperty("--slack", `${above}px`);
  document.body.style.setProperty("--height", `${height}px`);
}

/** A button that has just come under the pointer ignores it for a moment. */
function disarm(before) {
  const now = pointed()?.closest(PRESSABLE);
  if (now && now !== before) now.animate({ pointerEvents: ["none", "none"] }, REACTION_MS);
}

/** The focused element was replaced. Its `data-focus` names its like, and failing that the keyboard stays close by. */
function refocus(old, names) {
  const like = names.map((name) => document.querySelector(`[data-focus="${CSS.escape(name)}"]`)).find(Boolean);
  const heir = like ?? document.querySelector("main");
  heir?.focus({ preventScroll: true });
  if (old.selectionStart != null) heir.setSelectionRange?.(old.selectionStart, old.selectionEnd, old.selectionDirection);
}

// Where the reader is, which lives in the address, and what they have open, which does not.

export const route = {};
export const ui = { connection: "connecting", local: {} };

let scheduled = false;

/** Draw again, once, after the current task. */
export function redraw() {
  if (scheduled) return;
  scheduled = true;
  queueMicrotask(() => {
    scheduled = false;
    dispatchEvent(new Event("redraw"));
  });
}

/** Change what one view remembers until the reader leaves it. */
export function remember(values) {
  Object.assign(ui.local, values);
  redraw();
}

/** Put the keyboard on an element as soon as it has been drawn. */
export function focusOn(selector) {
  ui.focus = selector;
  redraw();
}

export const link = (to) => "#" + new URLSearchParams(Object.entries(to).filter(([, value]) => value));
export const here = (changes) => link({ ...route, ...changes });

/** The arguments that aim a read at the goal and the revision on screen. */
export const thisGoal = () => ({ project: route.project, goal_id: route.goal, at: route.at });

function readAddress() {
  const next = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (["project", "goal", "view", "item"].some((part) => next[part] !== route[part])) {
    ui.local = {};
    dispatchEvent(new Event("navigated"));
  }
  if (next.todo !== route.todo) ui.focus = next.todo ? "#detail" : `[data-todo="${CSS.escape(route.todo)}"] a`;
  for (const part in route) delete route[part];
  Object.assign(route, next);
  redraw();
}

addEventListener("hashchange", readAddress);
readAddress();

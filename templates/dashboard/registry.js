// The views, and what one adds to another. Each file registers its own.

import { recorded } from "api.js";

const views = [];
const additions = new Map();

/**
 * name   is its `view=` in the address.
 * title  is a function that gives its label.
 * scope  is "goal" for a tab of each goal, or "top" for an entry of the sidebar, which also has an `icon`.
 * order  places it among the others. The first is the default.
 * count  may give a number to show beside the label.
 * saved  says that a saved page has it too.
 */
export function register(view) {
  if (view.saved || !recorded) views.push(view);
}

export const viewsOf = (scope) => views.filter((view) => view.scope === scope).sort((a, b) => a.order - b.order);
export const viewCalled = (scope, name) => viewsOf(scope).find((view) => view.name === name) ?? viewsOf(scope)[0];

/** Add to a part that another file draws: "gate" calls `draw(gate, project)`, and "todo" `draw(detail)`. */
export const extend = (place, draw) => additions.set(place, [...(additions.get(place) ?? []), draw]);
export const extensions = (place, ...subject) => additions.get(place)?.map((draw) => draw(...subject));

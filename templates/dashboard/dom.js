// Building elements and patching them into the page. A string only ever becomes a text node.

const SVG = new Set(["svg", "path", "line", "circle", "text", "marker", "defs"]);

/** h("a.chip", {href}, "text", child, [more]). Attributes are optional; empty children are dropped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const { class: extra, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  if (extra) classes.push(extra);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  node.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    // A handler that happened to return false would cancel its event, such as every key pressed.
    if (name.startsWith("on")) node[name] = node.handlers[name] = (event) => void value(event);
    else if (name === "key") node.key = value;
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...rest.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** Make `parent` hold `wanted`, keeping the nodes it has, and with them focus, scroll and typed text. */
export function patch(parent, wanted) {
  const unused = new Set(parent.childNodes);
  const kept = wanted.map((fresh) => {
    for (const old of unused) {
      if (old.nodeName === fresh.nodeName && old.key === fresh.key) return unused.delete(old) && update(old, fresh);
    }
    return fresh;
  });
  for (const old of unused) old.remove();
  kept.forEach((node, at) => parent.childNodes[at] === node || parent.insertBefore(node, parent.childNodes[at] ?? null));
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  // `open` belongs to the reader, who unfolded that <details>.
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the page's policy forbids setting the attribute
    else old.setAttribute(name, value);
  }
  if (old.type === "range" && old !== document.activeElement) old.value = fresh.getAttribute("value");
  for (const name in { ...old.handlers, ...fresh.handlers }) old[name] = fresh.handlers[name] ?? null;
  old.handlers = fresh.handlers;
  patch(old, [...fresh.childNodes]);
  return old;
}

// Describing elements, and patching the page to match. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
// These say how to patch an element, or are set as properties. The rest are its attributes.
const OWN = new Set(["key", "steady", "keepHeight", "mounted", "style", "checked"]);
const CONTROLS = new Set(["input", "textarea", "select"]);

class Sketch {
  constructor(tag, attributes, children) {
    Object.assign(this, { tag, attributes, children, key: attributes.key });
  }
}

/**
 * h("a.chip", {href}, "text", child, [more]). Attributes are optional; empty children are dropped.
 *
 * key         names the record that the element shows. Every card and row needs one.
 * steady      on a list: while the pointer is in it, nothing in it changes place.
 * keepHeight  the element no longer shrinks.
 * mounted     is called with the element once it is in the page.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Sketch(tag, attributes, listed(rest));
}

const listed = (children) => children.flat(Infinity).filter((child) => child || child === 0).map((child) => (child instanceof Sketch ? child : String(child)));

const memos = new WeakMap();

/** For a large part: `draw` is called again, and its elements patched, only once `source` or an input differs. */
export function memo(source, inputs, draw) {
  const last = memos.get(source);
  if (last?.inputs.length === inputs.length && last.inputs.every((input, at) => input === inputs[at])) return last.drawn;
  const drawn = draw();
  memos.set(source, { inputs, drawn });
  return drawn;
}

let composing = null;
addEventListener("compositionstart", ({ target }) => (composing = target), true);
for (const end of ["compositionend", "focusout"]) addEventListener(end, () => (composing = null), true);

/** Make `root` hold `wanted`, keeping the elements that it has. `pointed` is the one under the pointer. */
export function patch(root, wanted, pointed) {
  const pass = { pointed, mounted: [] };
  patchChildren(root, listed(wanted), pass);
  for (const node of pass.mounted) node.sketch.attributes.mounted(node);
}

const identity = (sketch) => (sketch instanceof Sketch ? `${sketch.tag} ${sketch.key}` : "");

function patchChildren(parent, sketches, pass) {
  const before = [...parent.childNodes];
  const held = parent.sketch?.attributes.steady && parent.contains(pass.pointed);
  const spare = Map.groupBy(before, (node) => identity(node.sketch));
  let after = sketches.map((sketch) => update(spare.get(identity(sketch))?.shift() ?? create(parent, sketch, pass), sketch, pass));
  const left = [...spare.values()].flat();
  if (held) {
    // What has left leaves a gap, and what is new goes last.
    const gaps = new Map(left.filter((node) => node.sketch?.key).map((node) => [node, gap(node)]));
    const stays = new Set(after);
    after = [...new Set([...before.map((node) => (stays.has(node) ? node : gaps.get(node))).filter(Boolean), ...after])];
  }
  const kept = new Set(after);
  for (const node of left) if (!kept.has(node)) node.remove();
  arrange(parent, after);
}

function gap(node) {
  if (node.sketch.attributes.class === "gap") return node;
  const sketch = h(`${node.localName}.gap`, { key: `gap ${node.sketch.key}`, "aria-hidden": "true", style: { height: `${node.offsetHeight}px` } });
  return update(document.createElement(sketch.tag), sketch, {});
}

/** Moving an element ends its focus and any composition in it, so the others move around that one. */
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(parent, sketch, pass) {
  if (!(sketch instanceof Sketch)) return document.createTextNode(sketch);
  const drawing = sketch.tag === "svg" || (parent.namespaceURI === SVG && parent.localName !== "foreignObject");
  const node = drawing ? document.createElementNS(SVG, sketch.tag) : document.createElement(sketch.tag);
  if (sketch.attributes.mounted) pass.mounted.push(node);
  return node;
}

function update(node, sketch, pass) {
  if (!(sketch instanceof Sketch)) {
    if (node.data !== sketch) node.data = sketch;
    return node;
  }
  if (node.sketch === sketch) return node;
  const [old, fresh] = [node.sketch?.attributes ?? {}, sketch.attributes];
  if (fresh.keepHeight !== old.keepHeight) node.style.minHeight = fresh.keepHeight ? `${node.offsetHeight}px` : "";
  node.sketch = sketch;
  for (const name in { ...old, ...fresh }) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), handle);
    else if (!OWN.has(name) && old[name] !== fresh[name]) setAttribute(node, name, fresh[name]);
  }
  // The page's policy forbids a style attribute, but not its properties.
  for (const name in { ...old.style, ...fresh.style }) {
    if (old.style?.[name] !== fresh.style?.[name]) node.style.setProperty(name, fresh.style?.[name] ?? "");
  }
  patchChildren(node, sketch.children, pass);
  if (CONTROLS.has(sketch.tag)) setValue(node, fresh);
  return node;
}

function setAttribute(node, name, value) {
  if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}

function setValue(control, { value, checked }) {
  if (checked != null) control.checked = checked;
  else if (value != null && control !== composing && control.value !== String(value)) control.value = value;
}

function handle(event) {
  if (event.type === "keydown" && event.isComposing) return; // that Enter or Escape is the input method's
  event.currentTarget.sketch.attributes[`on${event.type}`]?.(event);
}

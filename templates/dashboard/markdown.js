// Rendered Markdown, from the tree that loopx/attention/markdown.py makes of it.

import { h } from "dom.js";

export const markdown = (tree) => tree?.length > 0 && h("div.markdown", tree.map(element));

function element(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(element);
  // A text's own headings stay out of the page's outline.
  if (/^h\d$/.test(node.tag)) return h("p.heading", children);
  if (node.tag === "a") return h("a", { ...node.attributes, title: node.attributes.href, target: "_blank", rel: "noopener noreferrer" }, children);
  return h(node.tag, { ...node.attributes }, children);
}

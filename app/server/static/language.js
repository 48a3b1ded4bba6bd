// Text in the reader's language, which the server gives as the page's `lang`. scripts/translations writes zh.json.

export const language = document.documentElement.lang.slice(0, 2);
const texts = new Map(language === "zh" ? Object.entries(await (await fetch("/static/zh.json")).json()) : []);

export const tr = (text, values = {}) => (texts.get(text) ?? text).replace(/\{(\w+)\}/g, (all, name) => values[name] ?? all);

export const plural = (one, many, n) => tr(n === 1 || texts.has(one) ? one : many, { n });

/** Marks a constant for the catalogue. The code that shows it calls `tr`. */
export const marked = (text) => text;

const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (walker.nextNode()) walker.currentNode.data = texts.get(walker.currentNode.data.trim()) ?? walker.currentNode.data;
for (const name of ["placeholder", "aria-label", "title"]) {
  for (const node of document.querySelectorAll(`[${name}]`)) node.setAttribute(name, tr(node.getAttribute(name)));
}

// Has the server render Markdown, a batch at a time. This is the only place that sets HTML.

import { call } from "./api.js";

const BATCH_CHARACTERS = 100_000;
const PAUSE_MS = 50;
const stale = new Map();
let working = false;

export function showMarkdown(node, text) {
  stale.set(node, text);
  if (!working) work();
}

async function work() {
  working = true;
  while (stale.size) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    const batch = take();
    const texts = batch.map(([, text]) => text.toWellFormed?.() ?? text);
    const rendered = await call("POST", "/page/markdown", texts).catch(() => null);
    batch.forEach(([node, text], at) => {
      node.classList.toggle("plain", !rendered);
      if (rendered) patch(node, rendered[at]);
      else node.textContent = text;
    });
  }
  working = false;
}

/** The newest first, since the reader is at the end. */
function take() {
  const batch = [];
  let size = 0;
  for (const [node, text] of [...stale].reverse()) {
    size += text.length;
    if (batch.length && size > BATCH_CHARACTERS) break;
    batch.push([node, text]);
    stale.delete(node);
  }
  return batch;
}

/** Blocks that have not changed stay, and with them a selection. */
function patch(node, html) {
  const draft = document.createElement("template");
  draft.innerHTML = html;
  const blocks = [...draft.content.childNodes];
  let same = 0;
  while (node.childNodes[same]?.isEqualNode(blocks[same] ?? null)) same++;
  while (node.childNodes[same]) node.lastChild.remove();
  node.append(...blocks.slice(same));
}

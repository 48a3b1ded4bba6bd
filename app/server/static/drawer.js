// The drawer at the side, with a tab for each teammate and each stretch of earlier history.

import { $, button, el, followEnd } from "./dom.js";

const content = $("#pane").appendChild(el("div.transcript"));
const startOver = followEnd($("#pane"), content);
const tabs = new Map();

export function addTab(id, label, node, live = true) {
  if (tabs.has(id)) return;
  const tab = button(label, () => showTab(id));
  tab.setAttribute("role", "tab");
  tabs.set(id, { tab, node, live });
  $("#tabs").append(tab);
}

export function showTab(id) {
  for (const [other, { tab }] of tabs) tab.setAttribute("aria-selected", other === id);
  const { tab, node, live } = tabs.get(id);
  content.replaceChildren(node);
  $("#drawer").hidden = false;
  tab.focus();
  tab.scrollIntoView({ block: "nearest", inline: "nearest" });
  startOver(live);
}

export function removeTab(id) {
  const { tab, node } = tabs.get(id);
  if (node.isConnected) close();
  tab.remove();
  tabs.delete(id);
}

export const clearDrawer = () => [...tabs.keys()].forEach(removeTab);

function close() {
  $("#drawer").hidden = true;
}

$("#close-drawer").onclick = close;
$("#drawer").onkeydown = ({ key }) => key === "Escape" && close();

// The dialog of model settings. A key goes to the server and is never shown again.

import { call } from "./api.js";
import { $, el } from "./dom.js";
import { tr } from "./language.js";

const dialog = $("#settings");
const problem = dialog.querySelector("[role=alert]");
const choose = $("#choose");
const connect = $("#connect");

export async function openSettings(thread) {
  const path = `${thread}/model`;
  const state = await call("GET", path);
  const { model, thinking } = choose.elements;
  offer(model, state.models.map((name) => [name, name]), state.model);
  offer(thinking, state.levels.map((level) => [level, tr(level)]), state.thinking);
  offerProviders(state.providers);
  choose.hidden = !state.model;
  $("#more").open = !state.model;
  problem.textContent = "";
  const changed = ([name, value]) => value !== state[name];
  choose.onsubmit = (event) => save(event, path, [...new FormData(choose)].filter(changed));
  connect.onsubmit = (event) => save(event, path, new FormData(connect));
  dialog.showModal();
}

function offer(select, options, chosen) {
  select.replaceChildren(...options.map(([value, label]) => el("option", { value }, label)));
  select.value = chosen;
}

function offerProviders(providers) {
  const { provider, baseUrl, apiKey, model } = connect.elements;
  const chosen = () => providers.find(({ name }) => name === provider.value);
  baseUrl.oninput = () => {
    const stored = chosen().hasKey && baseUrl.value === chosen().baseUrl;
    apiKey.placeholder = stored ? tr("Stored. Leave it empty to keep it") : tr("Empty if none is needed");
  };
  provider.onchange = () => {
    [baseUrl.value, model.value, apiKey.value] = [chosen().baseUrl, chosen().model, ""];
    baseUrl.oninput();
  };
  offer(provider, providers.map(({ name, title }) => [name, title]), "generic");
  provider.onchange();
}

async function save(event, path, entries) {
  event.preventDefault();
  const submit = event.target.querySelector("button");
  submit.disabled = true;
  problem.textContent = "";
  try {
    await call("PUT", path, Object.fromEntries(entries));
    dialog.close();
  } catch (error) {
    problem.textContent = error.message;
    problem.scrollIntoView({ block: "nearest" });
  }
  submit.disabled = false;
}

$("#close-settings").onclick = () => dialog.close();
dialog.onclose = () => connect.reset();

// Wires the page's parts to one thread, whose id is in the address so that a reload comes back to it.

import { call, threadPath } from "./api.js";
import { giveBack, setUpComposer } from "./composer.js";
import { $, followEnd } from "./dom.js";
import { takeKeyFromLink } from "./key.js";
import { openSettings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { follow } from "./stream.js";
import { forgetUnread, noteSent } from "./unread.js";
import { View } from "./view.js";

const LISTED = ["user_message", "question_asked", "question_answered", "turn_ended", "command_ran"];

const complain = (text) => ($("#problem").textContent = text);
const attempt = (action) => () => action().catch((error) => complain(error.message));
const toEnd = followEnd($("#scroller"), $("#transcript"));
const sidebar = new Sidebar(open, complain);
let watching = new AbortController();
let opening;

const thread = async () => threadPath(await opening.catch(() => open("")));

function open(wanted) {
  watching.abort();
  watching = new AbortController();
  opening = wanted ? Promise.resolve(wanted) : emptyThread();
  watch(opening, watching.signal).catch((error) => (error.status === 404 ? open("") : complain(error.message)));
  return opening;
}

/** The last one serves again while nothing was sent to it. */
async function emptyThread() {
  const last = sessionStorage.getItem("empty");
  const state = last && (await call("GET", threadPath(last)).catch(() => null));
  const { id } = state?.turns === 0 ? state : await call("POST", "/v1/threads");
  sessionStorage.setItem("empty", id);
  return id;
}

async function watch(opened, signal) {
  const id = await opened;
  if (signal.aborted) return;
  history.replaceState(null, "", `#${new URLSearchParams({ session: id })}`);
  sidebar.current = id;
  sidebar.refresh();
  toEnd();
  const connected = () => {
    const view = new View(id, complain);
    return (event) => {
      if (event.type === "thread_moved") return open(event.id);
      view.apply(event);
      if (LISTED.includes(event.type)) sidebar.refresh();
    };
  };
  await follow(id, signal, connected, complain);
}

function openFromAddress() {
  takeKeyFromLink();
  open(new URLSearchParams(location.hash.slice(1)).get("session") ?? "");
}

setUpComposer(async (message) => {
  complain("");
  sessionStorage.removeItem("empty");
  noteSent(message);
  await call("POST", `${await thread()}/turns`, { message, steer: true });
  toEnd();
}, complain);
$("#stop").onclick = attempt(async () => {
  const id = await opening;
  const own = forgetUnread(id);
  const { unsent } = await call("POST", `${threadPath(id)}/cancel`);
  giveBack(unsent.map((text) => own.find((line) => line.trim().endsWith(text.trim())) ?? text));
});
$("#model").onclick = attempt(async () => openSettings(await thread()));
addEventListener("hashchange", openFromAddress);
openFromAddress();

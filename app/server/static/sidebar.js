// The list of sessions.

import { call } from "./api.js";
import { $, button, el } from "./dom.js";
import { plural, tr } from "./language.js";
import { money } from "./text.js";

const WATCH_MS = 1000;
const WHEN = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

export class Sidebar {
  current = "";
  #asked = 0;
  #listed;
  #timer;
  #open;
  #onProblem;

  /** `open(id)` shows a session, or a new one for "". */
  constructor(open, onProblem) {
    this.#onProblem = onProblem;
    this.#open = (id) => {
      toggle(false);
      open(id);
    };
    $("#new").onclick = () => this.#open("");
    $("#menu").onclick = () => toggle(true);
    $("#shade").onclick = () => toggle(false);
    $("#search").oninput = () => this.refresh();
    addEventListener("focus", () => this.refresh());
  }

  /** Once for a burst of calls, as in a replay. */
  refresh(delay = 100) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#load().catch((error) => this.#onProblem(error.message)), delay);
  }

  async #load() {
    const asked = ++this.#asked;
    const sessions = await call("GET", `/api/sessions?${new URLSearchParams({ q: $("#search").value })}`);
    if (asked !== this.#asked) return;
    const listed = JSON.stringify([this.current, sessions]);
    if (listed !== this.#listed) $("#sessions").replaceChildren(...sessions.map((session) => this.#row(session)));
    this.#listed = listed;
    // Only the session in view sends events.
    if (sessions.some(({ id, running }) => running && id !== this.current)) this.refresh(WATCH_MS);
  }

  #row({ id, title, updatedAt, turns, cost, running, waiting }) {
    const state = waiting ? tr("waiting for you") : running ? tr("running") : WHEN.format(updatedAt * 1000);
    const facts = [state, plural("{n} turn", "{n} turns", turns), money(cost)];
    const label = [el("span", title), el("small", facts.filter(Boolean).join(" · "))];
    const pick = Object.assign(button(label, () => this.#open(id), ".session"), { title });
    const remove = Object.assign(button("✕", () => this.#delete(id, title), ".quiet"), { ariaLabel: tr("Delete") });
    return el("li", { ariaCurrent: String(id === this.current) }, pick, remove);
  }

  async #delete(id, title) {
    if (!confirm(tr("Delete “{title}”? It cannot be brought back.", { title }))) return;
    try {
      await call("DELETE", `/api/sessions/${encodeURIComponent(id)}`);
      if (id === this.current) this.#open("");
    } catch (error) {
      this.#onProblem(error.message);
    }
    this.refresh();
  }
}

const toggle = (shown) => document.body.classList.toggle("browsing", shown);

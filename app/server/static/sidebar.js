// The list of sessions.

import { call } from "./api.js";
import { $, button, el } from "./dom.js";
import { count, money } from "./text.js";

const WHEN = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

export class Sidebar {
  current = "";
  #asked = 0;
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
  refresh() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#load().catch((error) => this.#onProblem(error.message)), 100);
  }

  async #load() {
    const asked = ++this.#asked;
    const sessions = await call("GET", `/api/sessions?${new URLSearchParams({ q: $("#search").value })}`);
    if (asked === this.#asked) $("#sessions").replaceChildren(...sessions.map((session) => this.#row(session)));
  }

  #row({ id, title, updatedAt, turns, cost, running }) {
    const facts = [running ? "running" : WHEN.format(updatedAt * 1000), count(turns, "turn"), money(cost)];
    const label = [el("span", title), el("small", facts.filter(Boolean).join(" · "))];
    const pick = Object.assign(button(label, () => this.#open(id), ".session"), { title });
    const remove = Object.assign(button("✕", () => this.#delete(id, title), ".quiet"), { ariaLabel: "Delete" });
    return el("li", { ariaCurrent: String(id === this.current) }, pick, remove);
  }

  async #delete(id, title) {
    if (!confirm(`Delete “${title}”? It cannot be brought back.`)) return;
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

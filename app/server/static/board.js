// A plan or a to-do list, with the state of each task.

import { el } from "./dom.js";
import { marked, tr } from "./language.js";

const TITLES = { plan: marked("Plan"), team: marked("Team"), todo: marked("To do") };

export class Board {
  node = el("section.board");
  standing = { tasks: {} };

  set(event) {
    this.event = event;
    this.show(this.standing);
  }

  /** `standing` is the board's part of a `thread_state`. */
  show(standing) {
    this.standing = standing;
    const { kind, tasks } = this.event;
    const rows = tasks.map((task) => {
      const { state = "pending", note = "" } = standing.tasks[task.id] ?? {};
      const row = el("li", { title: note }, el("span.mark"), el("span", task.title), el("span.aside", tr(state)));
      row.dataset.state = state;
      return row;
    });
    const done = rows.filter((row) => row.dataset.state === "done").length;
    const title = [`${tr(TITLES[kind])} ${done}/${tasks.length}`, standing.interrupted && tr("interrupted")];
    this.node.replaceChildren(el("h3", title.filter(Boolean).join(" · ")), el("ul", rows));
  }
}

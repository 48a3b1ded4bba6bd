// A plan or a to-do list, with the state of each task.

import { el } from "./dom.js";

const TITLES = { plan: "Plan", team: "Team", todo: "To do" };

export class Board {
  node = el("section.board");
  states = new Map();

  set(event) {
    this.event = event;
    this.draw();
  }

  change(event) {
    this.states.set(event.task, event);
    this.draw();
  }

  draw() {
    const { kind, tasks } = this.event;
    const rows = tasks.map((task) => {
      const { state = "pending", note = "" } = this.states.get(task.id) ?? {};
      const row = el("li", { title: note }, el("span.mark"), el("span", task.title), el("span.aside", state));
      row.dataset.state = state;
      return row;
    });
    const done = rows.filter((row) => row.dataset.state === "done").length;
    this.node.replaceChildren(el("h3", `${TITLES[kind]} ${done}/${tasks.length}`), el("ul", rows));
  }
}

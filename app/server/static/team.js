// The strip of agents that work beside the main one. Each has its own transcript in the drawer.

import { $, button, el } from "./dom.js";
import { addTab, removeTab, showTab } from "./drawer.js";
import { tr } from "./language.js";
import { Transcript } from "./transcript.js";

const DOING = {
  request_started: () => tr("thinking"),
  text_delta: () => tr("writing"),
  tool_started: ({ display }) => `${tr(display.verb)} ${display.subject}`,
  question_asked: () => tr("waiting for you"),
  question_answered: () => tr("working"),
};

export class Team {
  #members = new Map();
  #earlier = button(tr("Earlier agents"), null, ".teammate");
  #showEarlier;

  constructor(showEarlier) {
    this.#showEarlier = showEarlier;
    $("#strip").replaceChildren();
  }

  name(agentId) {
    return this.#members.get(agentId)?.name ?? "";
  }

  apply(event) {
    if (event.type === "agent_started") {
      const member = this.#members.get(event.agent_id) ?? this.#join(event);
      $("#strip").append(member.chip);
      show(member, "running", tr("starting"));
    }
    const member = this.#members.get(event.agent_id);
    if (!member) return this.#followLead(event);
    member.transcript.apply(event);
    if (event.type === "agent_ended") {
      const state = event.status === "success" ? "done" : event.status;
      show(member, state, state === "done" && member.role === "teammate" ? tr("idle") : tr(state));
    } else if (DOING[event.type]) show(member, "running", DOING[event.type](event));
  }

  #join({ agent_id, name, role, turn }) {
    const doing = el("span.aside");
    const chip = button([el("span.mark"), el("b", name), doing], () => showTab(agent_id), ".teammate");
    const member = { name, role, turn, chip, doing, transcript: new Transcript(this.#showEarlier) };
    this.#members.set(agent_id, member);
    addTab(agent_id, name, member.transcript.node);
    return member;
  }

  #followLead({ type, to_turn }) {
    for (const [id, member] of this.#members) {
      if (type === "turn_ended" && member.chip.dataset.state === "running") show(member, "cancelled", tr("stopped"));
      // An earlier turn's workers leave the strip and keep their tabs.
      if (type === "turn_started" && member.role !== "teammate") {
        member.chip.remove();
        this.#earlier.onclick = () => showTab(id);
        $("#strip").append(this.#earlier);
      }
      if (type === "cleared" || (type === "rewound" && member.turn >= to_turn)) {
        member.chip.remove();
        this.#earlier.remove();
        removeTab(id);
        this.#members.delete(id);
      }
    }
  }
}

function show(member, state, doing) {
  member.chip.dataset.state = state;
  member.doing.textContent = doing;
}

// One session on the page: hands each event to the part that shows it.

import { call, threadPath } from "./api.js";
import { giveBack } from "./composer.js";
import { $, el } from "./dom.js";
import { addTab, clearDrawer, showTab } from "./drawer.js";
import { marked, tr } from "./language.js";
import { questionPanel } from "./questions.js";
import { Team } from "./team.js";
import { money, tokens } from "./text.js";
import { Transcript } from "./transcript.js";
import { noteWaiting, takeDropped } from "./unread.js";

export class View {
  #id;
  #onProblem;
  #panels = new Map();
  #messages = [];
  #cost = {};
  #context = "";
  #transcript = new Transcript((event) => this.#showEarlier(event));
  #team = new Team((event) => this.#showEarlier(event));

  constructor(id, onProblem) {
    this.#id = id;
    this.#onProblem = onProblem;
    clearDrawer();
    $("#transcript").replaceChildren(this.#transcript.node);
    ["#questions", "#waiting", "#figures"].forEach((part) => $(part).replaceChildren());
    $("#stop").hidden = true;
  }

  apply(event) {
    if (event.type === "thread_state") return this.#showState(event);
    const main = event.agent_id === "main";
    this.#team.apply(event);
    if (main) this.#transcript.apply(event);
    switch (event.type) {
      case "question_asked":
        return this.#ask(event);
      case "question_answered":
        this.#panels.get(event.id)?.remove();
        return this.#panels.delete(event.id);
      case "agent_started":
        return this.#transcript.offerAgent(event.agent_id.replace(/^main\//, ""), () => showTab(event.agent_id));
      case "user_message":
        return main && this.#messages.push({ seq: event.seq, text: (event.typed || event.text).trim() });
      case "status_changed":
        return showStatus(event);
      case "session_forked":
        this.#cost = {};
        break;
      case "spent":
        for (const unit in event.cost) this.#cost[unit] = (this.#cost[unit] ?? 0) + event.cost[unit];
        break;
      case "context_measured":
        if (main) this.#context = [event.used, event.window].filter(Boolean).map(tokens).join(" / ");
        break;
      default:
        return;
    }
    $("#figures").textContent = [this.#context, money(this.#cost)].filter(Boolean).join(" · ");
  }

  #showState({ idle, waiting, boards, lastEventId }) {
    $("#stop").hidden = idle;
    $("#waiting").replaceChildren(...waiting.map((text) => el("li", tr("Waiting: {text}", { text }))));
    this.#transcript.showBoards(boards);
    noteWaiting(this.#id, waiting, lastEventId);
    const dropped = idle && waiting.length === 0 ? takeDropped(this.#id, lastEventId, this.#messages) : [];
    if (dropped.length === 0) return;
    giveBack(dropped);
    this.#onProblem(tr("The session stopped before it read your message, so that is back in the box."));
  }

  #ask({ id, question, agent_id }) {
    const send = (answer) => call("POST", `${threadPath(this.#id)}/answers`, { id, ...answer });
    this.#panels.set(id, $("#questions").appendChild(questionPanel(question, this.#team.name(agent_id), send)));
  }

  /** It starts with the card before, which leads further back. */
  async #showEarlier({ seq, time }) {
    const id = `${this.#id}.${seq}`;
    const earlier = new Transcript((event) => this.#showEarlier(event));
    try {
      (await call("GET", `/api/transcripts/${id}?events=true`)).forEach((event) => earlier.apply(event));
    } catch (error) {
      return this.#onProblem(error.message);
    }
    addTab(id, tr("Before {time}", { time: new Date(time * 1000).toLocaleTimeString() }), earlier.node, false);
    showTab(id);
  }
}

const MODES = { plan: marked("plan"), team: marked("team"), attempts: marked("attempts") };

function showStatus({ folder, model, mode }) {
  $("#project").textContent = folder.split(/[\\/]/).at(-1);
  $("#project").title = folder;
  $("#model").textContent = [model || tr("Connect a model"), MODES[mode] && tr(MODES[mode])].filter(Boolean).join(" · ");
}

// The transcript's folding cards. One is open while it runs and folds when done, unless the reader has chosen.

import { displayBody } from "./display.js";
import { button, el } from "./dom.js";
import { tr } from "./language.js";
import { showMarkdown } from "./markdown.js";
import { duration, printable, tokens } from "./text.js";

const LIVE_CHARACTERS = 8000;

class Card {
  constructor(kind) {
    this.head = el("summary", { onclick: () => (this.chosen = true) });
    this.body = el("div.body");
    this.node = el(`details.card.${kind}`, { open: true, ontoggle: () => this.fill() }, this.head, this.body);
    this.node.dataset.state = "running";
  }

  title(verb, subject = "", note = "") {
    const about = el("span.subject", { title: printable(subject) }, printable(subject));
    this.head.replaceChildren(el("span.mark"), el("b", tr(verb)), about, el("span.aside", note), this.opener ?? "");
  }

  /** `make` gives the body once it is looked at, so a long session opens quickly. */
  finish(state, make) {
    this.node.dataset.state = state;
    if (!this.chosen) this.node.open = false;
    this.body.replaceChildren();
    this.make = make;
    this.fill();
  }

  fill() {
    if (!this.node.open || !this.make) return;
    this.body.append(...this.make().filter(Boolean));
    this.make = null;
  }
}

export class Thinking extends Card {
  constructor(started) {
    super("thinking");
    this.started = started;
    this.title(tr("Thinking"));
  }

  add(text) {
    this.body.append(text);
  }

  end(seconds, whole = this.body.textContent) {
    this.title(seconds ? tr("Thought for {time}", { time: duration(seconds) }) : tr("Thought"));
    this.finish("ok", () => [whole]);
  }
}

export class ToolCall extends Card {
  constructor({ display }) {
    super("tool");
    this.display = display;
    this.live = el("pre.output");
    this.title(display.verb, display.subject);
    this.body.append(displayBody(display) ?? "", this.live);
  }

  add(text) {
    this.live.textContent = (this.live.textContent + printable(text)).slice(-LIVE_CHARACTERS);
  }

  /** Adds a way to the transcript of the sub-agent that the call runs. */
  offerAgent(open) {
    const pressed = (click) => {
      click.preventDefault();
      open();
    };
    this.opener = this.head.appendChild(button(tr("Transcript"), pressed, ".quiet"));
  }

  end({ status, display = this.display, text: english = "", local_text, local_notes = [], seconds = 0 }) {
    const local = (text) => local_notes.reduce((text, [note, translated]) => text.split(note).join(translated), text);
    const text = local(local_text || english);
    const notes = [status !== "ok" && tr(status), display.totals || display.note, seconds >= 1 && duration(seconds)];
    this.title(display.verb, display.subject, notes.filter(Boolean).join(" · "));
    // The head cuts a long subject short, and a refused edit has both a diff and a reason.
    const reason = status !== "ok" && display.kind === "diff" && display.body;
    this.finish(status, () => [
      display.subject.length > 40 && el("pre.output.command", printable(display.subject)),
      displayBody({ ...display, body: local(display.body ?? "") }, text),
      reason && el("pre.output", printable(text)),
    ]);
  }
}

export class Compaction extends Card {
  constructor(event, showEarlier) {
    super("compaction");
    this.title(tr("Compressed"), "", tr("{tokens} tokens", { tokens: `${tokens(event.before)} → ${tokens(event.after)}` }));
    this.finish("compacted", () => {
      const summary = el("div.markdown");
      showMarkdown(summary, event.summary || event.text);
      return [summary, button(tr("Show what it replaced"), () => showEarlier(event))];
    });
  }
}

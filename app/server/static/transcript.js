// One agent's events as entries. A method named after an event's type handles it.

import { Board } from "./board.js";
import { Compaction, Thinking, ToolCall } from "./cards.js";
import { el } from "./dom.js";
import { ending, note, reported, said } from "./entries.js";
import { tr } from "./language.js";
import { showMarkdown } from "./markdown.js";

export class Transcript {
  node = el("div.entries");
  #calls = new Map();
  #boards = new Map();
  #cleared = [];
  #text = "";
  #turn = 0;
  #thinking;
  #answer;
  #compacting;
  #running = new Map();
  #showEarlier;

  constructor(showEarlier) {
    this.#showEarlier = showEarlier;
  }

  apply(event) {
    this.#turn = event.turn;
    this[event.type]?.(event);
  }

  user_message(event) {
    this.#add(said(event));
  }

  notice({ text, level }) {
    this.#add(note(text, level));
  }

  command_running({ line, since, active }) {
    this.#running.get(since)?.remove();
    if (active) this.#running.set(since, this.#add(note(tr("Running {subject}", { subject: line }))));
  }

  command_ran(event) {
    this.#add(reported(event));
  }

  reasoning_delta({ text, time }) {
    this.#think(time).add(text);
  }

  text_delta({ text, time }) {
    this.#text += text;
    // Some models send a few line feeds before their calls.
    if (!this.#text.trim()) return;
    this.call_delta({ time });
    this.#write(this.#text);
  }

  call_delta({ time }) {
    if (this.#thinking?.node.dataset.state === "running") this.#thinking.end(time - this.#thinking.started);
  }

  assistant_message({ reply, local_text, thinking_seconds, time }) {
    if (reply.reasoning.trim()) this.#think(time).end(thinking_seconds, reply.reasoning);
    else this.#thinking?.node.remove();
    if (reply.text.trim()) this.#write(local_text || reply.text);
    else this.#answer?.remove();
    if (reply.finish === "length") this.#add(note(tr("The reply reached the model's output limit."), "warning"));
    this.#endReply();
  }

  deltas_withdrawn() {
    this.#thinking?.node.remove();
    this.#answer?.remove();
    this.#endReply();
  }

  retrying({ reason, attempt, attempts }) {
    this.deltas_withdrawn();
    this.#add(note(tr("{reason} Retry {attempt} of {attempts}.", { reason, attempt, attempts }), "warning"));
  }

  tool_started(event) {
    const card = new ToolCall(event);
    this.#calls.set(event.call_id, card);
    this.#add(card.node);
  }

  tool_output({ call_id, text }) {
    this.#calls.get(call_id)?.add(text);
  }

  tool_finished(event) {
    if (!this.#calls.has(event.call_id)) this.tool_started(event);
    this.#calls.get(event.call_id).end(event);
    this.#calls.delete(event.call_id);
  }

  board_set(event) {
    if (!this.#boards.has(event.board)) this.#boards.set(event.board, new Board());
    const board = this.#boards.get(event.board);
    board.set(event);
    this.#add(board.node);
  }

  showBoards(boards) {
    for (const [id, board] of this.#boards) if (boards[id]) board.show(boards[id]);
  }

  offerAgent(callId, open) {
    this.#calls.get(callId)?.offerAgent(open);
  }

  compacting({ active }) {
    this.#compacting?.remove();
    if (active) this.#compacting = this.#add(note(tr("Compressing the conversation")));
  }

  compacted(event) {
    this.#add(new Compaction(event, this.#showEarlier).node);
  }

  masked({ replacements }) {
    this.#add(note(tr("Shortened {n} of the conversation's items for the model.", { n: replacements.length })));
  }

  agent_ended({ status, note: reason, time }) {
    this.call_delta({ time });
    this.#endReply();
    if (status !== "success") this.#add(note(reason || tr(status), "warning"));
  }

  turn_ended({ summary, time }) {
    this.call_delta({ time });
    this.#endReply();
    this.#add(ending(summary));
  }

  cleared({ turn }) {
    this.#cleared.push({ turn, entries: [...this.node.children] });
    this.node.replaceChildren();
  }

  rewound({ to_turn }) {
    let entries = [...this.node.children];
    while (this.#cleared.at(-1)?.turn >= to_turn) entries = this.#cleared.pop().entries;
    this.node.replaceChildren(...entries.filter((entry) => entry.dataset.turn < to_turn));
  }

  #add(entry) {
    entry.dataset.turn = this.#turn;
    return this.node.appendChild(entry);
  }

  #think(time) {
    if (!this.#thinking) {
      this.#thinking = new Thinking(time);
      this.#add(this.#thinking.node);
      this.#answer?.before(this.#thinking.node);
    }
    return this.#thinking;
  }

  #write(text) {
    this.#answer ??= this.#add(el("div.markdown.answer"));
    showMarkdown(this.#answer, text);
  }

  #endReply() {
    this.#thinking = this.#answer = null;
    this.#text = "";
  }
}

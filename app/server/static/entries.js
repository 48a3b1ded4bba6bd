// The transcript's entries that never change.

import { el } from "./dom.js";
import { plural, tr } from "./language.js";
import { showMarkdown } from "./markdown.js";
import { duration, money, printable, tokens } from "./text.js";

export const note = (text, level = "info") => el(`p.note.${level}`, printable(text));

export function said({ text, typed, attachments, images }) {
  const sources = [...attachments, ...images].map((each) => el("span.chip", each.local_source || each.source || tr("image")));
  return el("div.said", typed || text, sources.length > 0 && el("div", sources));
}

export function reported({ line, report }) {
  const row = (cell, cells) => el("tr", cells.map((text) => el(cell, printable(text))));
  const table = el("table", row("th", report.columns), report.rows.map((cells) => row("td", cells)));
  return el(
    `section.report${report.failed ? ".error" : ""}`,
    el("code", line),
    report.title && el("h3", report.title),
    report.rows.length > 0 && el("div.wide", table),
    report.text && (report.markdown ? rendered(printable(report.text)) : el("pre", printable(report.text))),
  );
}

function rendered(text) {
  const node = el("div.markdown");
  showMarkdown(node, text);
  return node;
}

const VERDICTS = { good: "good", doubtful: "warning", bad: "error" };

export function ending({ status, reason, checked, verdict, steps, usage, cost, unpriced, seconds }) {
  const price = [money(cost), (!cost || unpriced.length > 0) && tr("unknown")].filter(Boolean).join(" + ");
  const used = tr("{input} in ({cached} cached) · {output} out", {
    input: tokens(usage.input),
    cached: tokens(usage.cached),
    output: tokens(usage.output),
  });
  const figures = [plural("{n} step", "{n} steps", steps), duration(seconds), used, tr("cost {cost}", { cost: price || 0 })].join(" · ");
  const why = reason && note(reason, status === "failed" ? "error" : "warning");
  return el("div.ending", why, checked && note(checked, VERDICTS[verdict]), figures);
}

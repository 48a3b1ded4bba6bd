// The body of a tool call or a preview: a diff with line numbers, or plain text.

import { el } from "./dom.js";
import { marked, tr } from "./language.js";
import { printable } from "./text.js";

const KINDS = { "+": ".added", "-": ".removed" };

/** `fallback` is the result's own text. */
export function displayBody(display, fallback = "", clean = printable) {
  const text = clean(display.body || fallback);
  if (!text.trim()) return null;
  return display.kind === "diff" && display.body ? diff(text, display.files ?? [], clean) : el("pre.output", text);
}

marked("No newline at end of file");
marked("The rest of this diff is too long to show");

const FILE_HEADING = /^([A-Z][a-z]+) (.+)  (\+\d+ −\d+.*)$/;

function diff(text, files, clean) {
  const notes = files.map((file) => clean(file.note));
  // A remark after a backslash is Jace's words, and so are a heading's verb and note. Each file has its note translated.
  const localLine = (line) =>
    line[0] === "\\"
      ? `\\ ${tr(line.slice(2))}`
      : line.replace(FILE_HEADING, (_, verb, name, note) => `${tr(verb)} ${name}  ${notes.shift() || note}`);
  let before = 0;
  let after = 0;
  const row = (kind, number, line) => el(`div${kind}`, el("span.number", number), el("span", line));
  const rows = text
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => {
      const hunk = line.match(/^@@ -(\d+)\S* \+(\d+)/);
      if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
      if (hunk || !/^[-+ ]/.test(line)) return row(".hunk", "", localLine(line));
      if (line[0] !== "+") before++;
      if (line[0] !== "-") after++;
      return row(KINDS[line[0]] ?? "", String((line[0] === "-" ? before : after) - 1), line);
    });
  return el("div.diff", rows);
}

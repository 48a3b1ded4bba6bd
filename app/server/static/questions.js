// A panel for each kind of question. `reply(choice, fields)` answers it.

import { displayBody } from "./display.js";
import { button, el } from "./dom.js";
import { revealed } from "./text.js";

// So that a click meant for one question cannot approve the next, which appears in its place.
const UNARMED_MS = 400;
const KINDS = { approval, plan, confirm, choice, form };

export function questionPanel(question, asker, send) {
  const problem = el("p", { role: "alert" });
  const reply = async (choice, fields = () => ({})) => {
    try {
      await send({ choice, ...fields() });
    } catch (error) {
      problem.textContent = error.message;
    }
  };
  const { title, body, actions } = KINDS[question.kind](question, reply);
  const controls = el("fieldset.actions", { disabled: true }, actions);
  setTimeout(() => (controls.disabled = false), UNARMED_MS);
  const heading = el("h3", asker && el("span.chip", asker), title);
  return el("section.question", heading, el("div.detail", body), problem, controls);
}

const field = (placeholder) => el("input", { placeholder, ariaLabel: placeholder });
const remark = (text) => text && el("p.note", revealed(text));

function preview(display) {
  return [display.subject && el("pre.output.command", revealed(display.subject)), displayBody(display, "", revealed)];
}

function approval({ display, reason, risk, rules, arguments: values }, reply) {
  const why = field("Why not? (optional)");
  const edited = el("textarea", { value: JSON.stringify(values, null, 2), rows: 6, ariaLabel: "Arguments" });
  const modify = button("Run with these", () => reply("modify", () => ({ data: JSON.parse(edited.value) })));
  return {
    title: [`Approve: ${display.verb}`, el(`span.chip.${risk}`, `${risk} risk`)],
    body: [
      ...preview(display),
      remark(reason),
      remark(rules.length > 0 && `Always allows ${rules.join(", ")} for this session.`),
      el("details", el("summary", "Arguments"), edited, modify),
    ],
    actions: [
      button("Allow", () => reply("yes"), ".primary"),
      rules.length > 0 && button("Always", () => reply("always")),
      button("Skip", () => reply("skip")),
      button("Deny", () => reply("no", () => ({ text: why.value }))),
      why,
    ],
  };
}

function plan({ goal, tasks, finished, reason }, reply) {
  const changes = field("What should change?");
  const rows = tasks.map(({ id, title, description, depends_on, check }) => {
    const facts = [finished.includes(id) && "done", depends_on.length > 0 && `after ${depends_on.join(", ")}`];
    const head = el("div", el("span.chip", id), el("b", title), el("span.aside", facts.filter(Boolean).join(" · ")));
    return el("li", head, remark(description), check && el("code", `Check: ${revealed(check)}`));
  });
  return {
    title: "Review the plan",
    body: [el("p", goal), remark(reason), el("ul.tasks", rows)],
    actions: [
      button("Run plan", () => reply("yes"), ".primary"),
      button("Decline", () => reply("no")),
      changes,
      button("Revise", () => reply("revise", () => ({ text: changes.value }))),
    ],
  };
}

function confirm({ title, text, displays }, reply) {
  return {
    title,
    body: [remark(text), ...displays.flatMap(preview)],
    actions: [button("Yes", () => reply("yes"), ".primary"), button("No", () => reply("no"))],
  };
}

function choice({ title, options, current }, reply) {
  const rows = options.map(({ value, label, note, preview: about }) => {
    const row = button([label, el("span.aside", note)], () => reply("yes", () => ({ text: value })), ".option");
    return Object.assign(row, { title: about, ariaCurrent: String(value === current) });
  });
  return { title, body: rows, actions: [button("Cancel", () => reply("no"))] };
}

function form({ title, text, fields }, reply) {
  const inputs = fields.map(formInput);
  const value = (input) => (input.multiple ? [...input.selectedOptions].map((each) => each.value) : input.value);
  const data = () => ({ data: Object.fromEntries(fields.map(({ name }, at) => [name, value(inputs[at])])) });
  const rows = fields.map((each, at) => el("label", each.label, inputs[at], remark(each.description)));
  return {
    title,
    body: [remark(text), ...rows],
    actions: [button("Submit", () => reply("yes", data), ".primary"), button("Decline", () => reply("no"))],
  };
}

function formInput({ kind, options, default: initial }) {
  const offered = Object.entries(kind === "boolean" ? { true: "Yes", false: "No" } : options);
  if (!offered.length) return el("input", { value: initial ?? "" });
  const chosen = [initial].flat().map(String);
  const rows = offered.map(([value, label]) => el("option", { value, selected: chosen.includes(value) }, label));
  return el("select", { multiple: kind === "array" }, kind !== "array" && el("option"), rows);
}

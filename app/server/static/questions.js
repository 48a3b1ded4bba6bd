// A panel for each kind of question. `reply(choice, fields)` answers it.

import { displayBody } from "./display.js";
import { button, el } from "./dom.js";
import { marked, tr } from "./language.js";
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
  const heading = el("h3", asker && el("span.chip", asker), title);
  const detail = el("div.detail", body);
  const parts = [heading, detail, signOfMore(detail), problem, el("div.actions", actions)];
  return armedInView(el("fieldset.question", { disabled: true }, parts));
}

/** A question that waits behind another is hidden, so its time starts when it shows. */
function armedInView(panel) {
  let timer;
  const observer = new IntersectionObserver((changes) => {
    clearTimeout(timer);
    if (!changes.at(-1).isIntersecting) return;
    timer = setTimeout(() => {
      panel.disabled = false;
      observer.disconnect();
    }, UNARMED_MS);
  });
  observer.observe(panel);
  // However slow a double click is, its second click answers nothing.
  panel.addEventListener("click", (click) => click.detail > 1 && click.stopPropagation(), true);
  return panel;
}

/** Many systems draw no scroll bar, and blank lines can push the rest of a command out of sight. */
function signOfMore(detail) {
  const sign = el("p.more", { hidden: true }, tr("↓ There is more below"));
  const update = () => (sign.hidden = detail.scrollHeight - detail.scrollTop - detail.clientHeight < 12);
  detail.addEventListener("scroll", update);
  const observer = new ResizeObserver(update);
  [detail, ...detail.children].forEach((node) => observer.observe(node));
  return sign;
}

const field = (placeholder) => el("input", { placeholder, ariaLabel: placeholder });
const remark = (text) => text && el("p.note", revealed(text));

function preview(display) {
  const subject = display.subject && el("pre.output.command", revealed(display.subject));
  return [subject, remark(display.note), displayBody(display, "", revealed)];
}

const listed = (displays) => displays.flatMap((each) => [el("b", tr(each.verb)), ...preview(each)]);

const SANDBOX = tr("Sandbox stops the questions in this project: edits run, and commands run confined to it, offline.");
const RISKS = { safe: marked("safe"), medium: marked("medium risk"), high: marked("high risk") };
const alwaysAllows = (rules) => rules.length > 0 && tr("Always allows {rules} for this session.", { rules: rules.join(", ") });
const riskChip = (risk) => el(`span.chip.${risk}`, tr(RISKS[risk]));

/** The calls of one reply. An answer is for those that are ticked, and the others are denied. */
function several(question, reply) {
  const why = field(tr("Why not? (optional)"));
  const calls = [question, ...question.following];
  const boxes = calls.map(() => el("input", { type: "checkbox", checked: true }));
  const rows = calls.map(({ display, reason, risk, arguments: values }, at) => {
    const saysAll = display.kind === "command" || Boolean(display.body);
    const heading = el("label.call", boxes[at], el("b", tr(display.verb)), riskChip(risk));
    const json = !saysAll && el("pre.output", revealed(JSON.stringify(values, null, 2)));
    return el("div.shown", heading, preview(display), json, remark(reason));
  });
  const answer = (choice) => () => {
    const [first, ...others] = boxes.map((box) => (box.checked ? choice : "no"));
    const also = Object.fromEntries(others.map((each, at) => [calls[at + 1].call_id, each]));
    reply(first, () => ({ also, text: why.value }));
  };
  const rules = [...new Set(calls.flatMap((each) => each.rules))];
  return {
    title: tr("Approve these {n} calls? Untick one to deny it alone.", { n: calls.length }),
    body: [
      ...rows,
      remark(alwaysAllows(rules)),
      remark(question.offers_sandbox && SANDBOX),
    ],
    actions: [
      button(tr("Allow"), answer("yes"), ".primary"),
      rules.length > 0 && button(tr("Always"), answer("always")),
      question.offers_sandbox && button(tr("Sandbox"), answer("sandbox")),
      button(tr("Skip"), answer("skip")),
      button(tr("Deny"), answer("no")),
      why,
    ],
  };
}

function approval(question, reply) {
  if (question.following.length > 0) return several(question, reply);
  const { display, reason, risk, rules, arguments: values } = question;
  const why = field(tr("Why not? (optional)"));
  const original = JSON.stringify(values, null, 2);
  const edited = el("textarea", { value: original, rows: 6, ariaLabel: tr("Arguments") });
  const modify = () => reply("modify", () => ({ data: JSON.parse(edited.value) }));
  const changed = () => edited.value !== original;
  const shown = el("div.shown", preview(display));
  const instead = el("p.note", { hidden: true }, tr("Allow runs the arguments as you changed them."));
  const takeAll = display.take_all && button(tr("Take all"), () => reply("modify", () => ({ data: display.take_all })));
  const always = rules.length > 0 && button(tr("Always"), () => reply("always"));
  const sandbox = question.offers_sandbox && button(tr("Sandbox"), () => reply("sandbox"));
  // The preview and these answers are about the call as the model wrote it.
  edited.addEventListener("input", () => {
    shown.classList.toggle("outdated", changed());
    instead.hidden = !changed();
    [takeAll, always, sandbox].filter(Boolean).forEach((each) => (each.disabled = changed()));
  });
  const previewSaysAll = display.kind === "command" || Boolean(display.body);
  return {
    title: [question.leaves_sandbox ? tr("Run outside the sandbox?") : tr("Approve: {verb}", { verb: tr(display.verb) }), riskChip(risk)],
    body: [
      shown,
      remark(reason),
      remark(alwaysAllows(rules)),
      remark(question.offers_sandbox && SANDBOX),
      el("details", { open: !previewSaysAll }, el("summary", tr("Arguments")), edited, instead),
    ],
    actions: [
      button(tr("Allow"), () => (changed() ? modify() : reply("yes")), ".primary"),
      takeAll,
      always,
      sandbox,
      button(tr("Skip"), () => reply("skip")),
      button(tr("Deny"), () => reply("no", () => ({ text: why.value }))),
      why,
    ],
  };
}

function plan({ goal, tasks, finished, reason, remarks }, reply) {
  const changes = field(tr("What should change?"));
  const run = button(tr("Run plan"), () => reply("yes"), ".primary");
  changes.addEventListener("input", () => (run.disabled = changes.value.trim() !== ""));
  const rows = tasks.map(({ id, title, description, depends_on, check }) => {
    const facts = [finished.includes(id) && tr("done"), depends_on.length > 0 && tr("after {tasks}", { tasks: depends_on.join(", ") })];
    const head = el("div", el("span.chip", id), el("b", title), el("span.aside", facts.filter(Boolean).join(" · ")));
    return el("li", head, remark(description), check && el("code", tr("Check: {command}", { command: revealed(check) })));
  });
  return {
    title: tr("Review the plan"),
    body: [el("p", goal), reason && el("pre.output", revealed(reason)), remarks && el("p.apart", revealed(remarks)), el("ul.tasks", rows)],
    actions: [
      run,
      button(tr("Decline"), () => reply("no")),
      changes,
      button(tr("Revise"), () => reply("revise", () => ({ text: changes.value }))),
    ],
  };
}

function confirm({ title, text, displays, extra }, reply) {
  const apart = extra ? [el("p.apart", revealed(extra.title)), remark(extra.text), ...listed(extra.displays)] : [];
  return {
    title,
    body: [remark(text), ...listed(displays), ...apart],
    actions: [
      button(tr("Yes"), () => reply("yes"), ".primary"),
      extra && button(tr("Take all"), () => reply("yes", () => ({ text: "all" }))),
      button(tr("No"), () => reply("no")),
    ],
  };
}

function ownAnswer({ title, text, options, current }, reply) {
  const send = (value) => reply("yes", () => ({ text: value }));
  const hint = options.length ? tr("Or write your own answer") : tr("Your answer");
  const lines = current.split("\n").length;
  const own = el("textarea", { value: current, rows: lines + 1, placeholder: hint, ariaLabel: hint });
  own.addEventListener("keydown", (key) => {
    if (key.key !== "Enter" || key.shiftKey || key.isComposing) return;
    key.preventDefault();
    send(own.value);
  });
  const rows = options.map((each, at) => button(`${at + 1}. ${revealed(each.label)}`, () => send(each.value), ".option"));
  // A digit picks an option, unless it is typed into a field that has text or that is for the user's own answer.
  const pick = (key) => {
    if (!own.isConnected) return document.removeEventListener("keydown", pick);
    const row = /^[1-9]$/.test(key.key) && !(key.ctrlKey || key.altKey || key.metaKey) && rows[key.key - 1];
    if (!row || row.matches(":disabled") || key.target === own || key.target.value) return;
    key.preventDefault();
    row.click();
  };
  document.addEventListener("keydown", pick);
  return {
    title,
    body: [remark(text), ...rows, own],
    actions: [button(tr("Answer"), () => send(own.value), ".primary"), button(tr("Cancel"), () => reply("no"))],
  };
}

function choice(question, reply) {
  if (question.typed) return ownAnswer(question, reply);
  const { title, text, options, current } = question;
  const rows = options.flatMap(({ value, label, note, preview: about, displays = [] }) => {
    const row = button([label, el("span.aside", note)], () => reply("yes", () => ({ text: value })), ".option");
    Object.assign(row, { title: about, ariaCurrent: String(value === current) });
    return [row, displays.length > 0 && el("details", el("summary", tr("Its changes")), remark(about), listed(displays))];
  });
  return { title, body: [remark(text), ...rows], actions: [button(tr("Cancel"), () => reply("no"))] };
}

function form({ title, text, fields }, reply) {
  const inputs = fields.map(formInput);
  const value = (input) => (input.multiple ? [...input.selectedOptions].map((each) => each.value) : input.value);
  const data = () => ({ data: Object.fromEntries(fields.map(({ name }, at) => [name, value(inputs[at])])) });
  const rows = fields.map((each, at) => el("label", each.label, inputs[at], remark(each.description)));
  return {
    title,
    body: [remark(text), ...rows],
    actions: [button(tr("Submit"), () => reply("yes", data), ".primary"), button(tr("Decline"), () => reply("no"))],
  };
}

function formInput({ kind, options, default: initial }) {
  const offered = Object.entries(kind === "boolean" ? { true: tr("Yes"), false: tr("No") } : options);
  if (!offered.length) return el("input", { value: initial ?? "" });
  const chosen = [initial].flat().map(String);
  const rows = offered.map(([value, label]) => el("option", { value, selected: chosen.includes(value) }, label));
  return el("select", { multiple: kind === "array" }, kind !== "array" && el("option"), rows);
}

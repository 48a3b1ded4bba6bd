// Figures and outside text as they are shown.

import { tr } from "./language.js";

const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;
// Direction overrides are here because they can make a command read as something that it is not.
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const SIGNS = { USD: "$", CNY: "¥", EUR: "€" };

export const printable = (text) => text.replace(ESCAPES, "").replace(CONTROLS, "");

/** With control characters spelt out, for text that the user approves. */
export const revealed = (text) =>
  text.replaceAll("\r\n", "\n").replace(CONTROLS, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const tokens = new Intl.NumberFormat("en", { notation: "compact" }).format;

export const duration = (seconds) => tr("{seconds} s", { seconds: seconds.toFixed(seconds < 10 ? 1 : 0) });

export const money = (cost) =>
  Object.entries(cost ?? {})
    .map(([unit, amount]) => `${SIGNS[unit] ?? `${unit} `}${amount.toFixed(amount >= 0.01 ? 2 : 4)}`)
    .join(" + ");

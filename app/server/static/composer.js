// The box for messages. A draft survives a reload, and a message that is refused comes back.

import { $ } from "./dom.js";

const box = $("#message");
const touch = matchMedia("(pointer: coarse)");

export function setUpComposer(send, onProblem) {
  set(sessionStorage.getItem("draft") ?? "");
  box.oninput = changed;
  box.onkeydown = (event) => {
    // An input method's Enter picks a candidate. Safari ends the composition first, and marks the key with 229.
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || composing || touch.matches) return;
    event.preventDefault();
    box.form.requestSubmit();
  };
  box.form.onsubmit = async (event) => {
    event.preventDefault();
    const text = box.value;
    if (!text.trim()) return;
    set("");
    try {
      await send(text);
    } catch (error) {
      giveBack([text]);
      onProblem(error.message);
    }
  };
}

export const giveBack = (texts) => set([...texts, box.value].filter(Boolean).join("\n"));

function set(text) {
  box.value = text;
  changed();
}

function changed() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  // A command may hold a key, as /config set does.
  sessionStorage.setItem("draft", box.value.trimStart().startsWith("/") ? "" : box.value);
}

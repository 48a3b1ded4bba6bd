// The server's key: from the printed link or a dialog, and kept for this tab only.

import { $ } from "./dom.js";
import { tr } from "./language.js";

const dialog = $("#unlock");
let asking = null;

export const key = () => sessionStorage.getItem("key") ?? "";

/** Moves it out of the address, where it would be bookmarked or shown. */
export function takeKeyFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("key");
  if (given === null) return;
  if (/^[ -~]+$/.test(given)) sessionStorage.setItem("key", given);
  history.replaceState(null, "", location.pathname);
  dialog.close();
}

export function askForKey() {
  const form = dialog.querySelector("form");
  asking ??= new Promise((resolve) => {
    dialog.querySelector("[role=alert]").textContent = key() ? tr("That is not this server's key.") : "";
    dialog.onclose = () => {
      asking = null;
      resolve();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("key", form.elements.key.value.trim());
      form.reset();
      dialog.close();
    };
    dialog.showModal();
  });
  return asking;
}

// A thread's events, read anew after every break. EventSource cannot send the key.

import { request, threadPath } from "./api.js";
import { tr } from "./language.js";

const RETRY_MS = 1000;
const IN_ANOTHER_JACE = 409;

/**
 * Runs until `signal` aborts it. At each connection, `connected` gives the function that takes the events from the start.
 * `onTrouble` gets "" once connected. Throws when the server refuses the thread for good.
 */
export async function follow(id, signal, connected, onTrouble) {
  // Only the first try may take a session from a terminal whose host has ended.
  for (let reopen = true; !signal.aborted; reopen = false) {
    try {
      const response = await request(`${threadPath(id)}/events?state=true&reopen=${reopen}`, { signal });
      onTrouble("");
      const show = connected();
      for await (const events of batches(response)) {
        if (signal.aborted) return;
        events.forEach(show);
      }
    } catch (error) {
      if (signal.aborted) return;
      if (error.status < 500 && error.status !== IN_ANOTHER_JACE) throw error;
      onTrouble(tr("{problem} Trying again…", { problem: error.message }));
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    const events = lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6)));
    if (events.length) yield events;
  }
}

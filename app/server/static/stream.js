// A thread's events, resumed after every break. EventSource cannot send the key.

import { request, threadPath } from "./api.js";

const RETRY_MS = 1000;

/** Runs until `signal` aborts it. `onTrouble` gets "" once connected. Throws when the server refuses the thread. */
export async function follow(id, signal, onEvents, onTrouble) {
  let last = 0;
  // Only the first try may take a session from a terminal whose host has ended.
  for (let reopen = true; !signal.aborted; reopen = false) {
    try {
      const path = `${threadPath(id)}/events?reopen=${reopen}`;
      const response = await request(path, { signal, headers: { "Last-Event-ID": last } });
      onTrouble("");
      for await (const events of batches(response)) {
        if (signal.aborted) return;
        last = events.at(-1).seq ?? last;
        onEvents(events);
      }
    } catch (error) {
      if (signal.aborted) return;
      if (error.status < 500) throw error;
      onTrouble(`${error.message} Trying again…`);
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

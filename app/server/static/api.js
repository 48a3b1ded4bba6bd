// Requests to the server.

import { askForKey, key } from "./key.js";
import { language, tr } from "./language.js";

export const threadPath = (id) => `/v1/threads/${encodeURIComponent(id)}`;

/** Throws the server's own words, with its `status`. */
export async function request(path, options = {}) {
  const used = key();
  let response;
  try {
    response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${used}`, "Jace-Language": language } });
  } catch {
    throw new Error(tr("The server cannot be reached. Is jace serve running?"));
  }
  if (response.status === 401) {
    if (used === key()) await askForKey();
    return request(path, options);
  }
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response;
}

export async function call(method, path, body) {
  return (await request(path, { method, body: JSON.stringify(body) })).json();
}

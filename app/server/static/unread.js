// The messages from this tab that wait in a session's inbox. One that the session drops unread comes back.

const stored = () => JSON.parse(sessionStorage.getItem("unread") ?? "[]");
const store = (all) => sessionStorage.setItem("unread", JSON.stringify(all));

const sent = [];

export const noteSent = (line) => sent.push(line);

/** Remembers the lines from this tab that are among the `waiting` texts at event `after`. A command's ends in its text. */
export function noteWaiting(thread, waiting, after) {
  for (const text of waiting) {
    const at = sent.findLastIndex((line) => line.trim().endsWith(text.trim()));
    if (at >= 0) store([...stored(), { thread, line: sent.splice(at, 1)[0], after }]);
  }
}

/** For a session that is idle at event `seq`: the lines that are in none of its `messages`. */
export function takeDropped(thread, seq, messages) {
  const settled = (each) => each.thread === thread && each.after < seq;
  const wasRead = ({ line, after }) => messages.some((each) => each.seq > after && line.trim().endsWith(each.text));
  const all = stored();
  store(all.filter((each) => !settled(each)));
  return all.filter((each) => settled(each) && !wasRead(each)).map(({ line }) => line);
}

/** Returns the session's lines, which the caller now looks after. */
export function forgetUnread(thread) {
  const all = stored();
  store(all.filter((each) => each.thread !== thread));
  return all.filter((each) => each.thread === thread).map(({ line }) => line);
}

// The messages from this tab that wait in a session's inbox. One that the session drops unread comes back.

const stored = () => JSON.parse(sessionStorage.getItem("unread") ?? "[]");
const store = (all) => sessionStorage.setItem("unread", JSON.stringify(all));

/** `after` is the number of the session's last event before the line was sent. */
export const rememberUnread = (thread, line, after) => store([...stored(), { thread, line, after }]);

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

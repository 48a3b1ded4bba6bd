// Makes elements. A string is always a text node, so outside text never becomes markup.

export const $ = (selector) => document.querySelector(selector);

/** `el("p.note.error", { title }, ...children)`. The properties are optional, and falsy children are left out. */
export function el(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(node, rest.shift());
  node.append(...rest.flat().filter(Boolean));
  return node;
}

export const button = (label, onclick, kind = "") => el(`button${kind}`, { type: "button", onclick }, label);

/** Has a scroller follow its content until the reader scrolls up. Returns a way to start over at either end. */
export function followEnd(scroller, content) {
  let following = true;
  let top = 0;
  const toEnd = () => {
    if (following) scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
  };
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
    following = atEnd || (following && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  // A card that the reader opens stays where it is.
  content.addEventListener("click", ({ target }) => (following &&= !target.closest("details:not([open]) > summary")));
  const observer = new ResizeObserver(toEnd);
  [scroller, content].forEach((node) => observer.observe(node));
  return (atEnd = true) => {
    following = atEnd;
    scroller.scrollTop = 0;
    toEnd();
  };
}

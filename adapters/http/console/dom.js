// Building and updating elements. A string becomes a text node, and never markup.

const HANDLERS = ["onclick", "onsubmit", "oninput", "onchange", "onkeydown"];

function build(element, classes, props, children) {
  const names = [...classes, props.class].filter(Boolean).join(" ");
  if (names) element.setAttribute("class", names);
  // An absent child leaves a placeholder, so that `morph` pairs the later elements correctly.
  for (const child of children.flat(Infinity)) {
    element.append(child == null || child === false ? document.createComment("") : child);
  }
  for (const [name, value] of Object.entries(props)) {
    if (name === "class" || value == null || value === false) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") element.style.cssText = value;
    else if (name !== "value") element.setAttribute(name, value === true ? "" : value);
  }
  if (props.value != null) element.value = element.dataset.value = props.value;
  return element;
}

function maker(create) {
  return (selector, ...children) => {
    const [tag, ...classes] = selector.split(".");
    const props = children[0]?.constructor === Object ? children.shift() : {};
    return build(create(tag), classes, props, children);
  };
}

/** `h("a.quiet", {href}, "text")`. The properties are optional. */
export const h = maker((tag) => document.createElement(tag));
export const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

const keyOf = (node) => node.dataset?.key;

/** If all children have keys, each keeps its element when others are added or removed. */
function lineUp(old, nexts) {
  const wanted = new Set(nexts.map(keyOf));
  for (const child of [...old.childNodes]) if (!wanted.has(keyOf(child))) child.remove();
  const kept = new Set([...old.childNodes].map(keyOf));
  nexts.forEach((child, index) => {
    if (!kept.has(keyOf(child))) old.insertBefore(document.createComment(""), old.childNodes[index] ?? null);
  });
}

/** Make `old` look like `next`, and keep its focus, scrolling, typed text and open details. */
export function morph(old, next) {
  if (old.nodeName !== next.nodeName || keyOf(old) !== keyOf(next)) {
    return old.replaceWith(next);
  }
  if (!(old instanceof Element)) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  const hasNewValue = old.dataset.value !== next.dataset.value;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = next[name];
  const nexts = [...next.childNodes];
  if (nexts.every(keyOf)) lineUp(old, nexts);
  const olds = [...old.childNodes];
  nexts.forEach((child, index) => (olds[index] ? morph(olds[index], child) : old.append(child)));
  for (const spare of olds.slice(nexts.length)) spare.remove();
  if (hasNewValue && !old.matches("[type=range]:active")) old.value = next.dataset.value ?? "";
}

/** A submit handler that is given the form's fields, and the form. */
export function submitting(action) {
  return (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target, event.submitter)), event.target);
  };
}

// Building and updating elements. A string becomes a text node, and never markup.

const HANDLERS = ["onclick", "onsubmit", "oninput", "onchange", "onkeydown"];
const SET_ELSEWHERE = ["open", "aria-busy"];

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

/** @returns {HTMLElement | null} */
export const one = (selector) => document.querySelector(selector);

/** Names an element by the keys around it, so the name outlasts a redraw that replaces the element. */
export function placeOf(element) {
  return element ? `${placeOf(element.parentElement)}${element.dataset.key ? `\n${element.dataset.key}` : ""}` : "";
}

const keyOf = (node, index) => node.dataset?.key ?? index;

/**
 * Makes `old` look like `next`, and keeps its focus, scrolling, typed text and open details.
 * Children are paired by `data-key`, or else by place. An element with `data-own` is left as it is.
 * A child that `next` lacks stays if `isHeld` says so, and gets the class `gone`.
 */
export function morph(old, next, isHeld) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  if (old.hasAttribute("data-own")) return;
  const hasNewValue = old.dataset.value !== next.dataset.value;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (SET_ELSEWHERE.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = next[name];
  morphChildren(old, [...next.childNodes], isHeld);
  if (hasNewValue && !old.matches("[type=range]:active")) old.value = next.dataset.value ?? "";
}

function morphChildren(parent, nexts, isHeld) {
  const olds = [...parent.childNodes];
  const unpaired = new Map(olds.map((child, index) => [keyOf(child, index), child]));
  const wanted = new Set(nexts.map((next, index) => {
    const child = unpaired.get(keyOf(next, index));
    if (child?.nodeName !== next.nodeName) return next;
    unpaired.delete(keyOf(next, index));
    morph(child, next, isHeld);
    return child;
  }));
  for (const child of olds.filter((old) => !wanted.has(old))) {
    if (isHeld(child)) child.classList.add("gone");
    else child.remove();
  }
  // Moving an element takes the focus from it, so the others move around the one that has it.
  let place = parent.firstChild;
  for (const child of wanted) {
    while (place && !wanted.has(place)) place = place.nextSibling;
    if (child === place || child.contains(document.activeElement)) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

/** A submit handler that is given the form's fields, and the form. */
export function submitting(action) {
  return (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target, event.submitter)), event.target);
  };
}

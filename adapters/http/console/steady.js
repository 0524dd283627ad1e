// Redrawing without moving what someone is about to click or is working in.

import { morph, one, placeOf } from "./dom.js";

const ROW = "main :is(tr, li, form)[data-key]";
const { style } = document.documentElement;
let pointer = null;
let spacePx = 0;
let drawnUrl = null;

/** By place, the boxes with a message or an answer in them. They outlast their page, until sign-out. */
const drafts = new Map();

export function forgetDrafts() {
  drafts.clear();
}

function keepingDrafts(change) {
  const boxes = () => [...document.querySelectorAll(":is(.say, .question) :is(textarea, input)")].map((box) => {
    return /** @type {[string, any]} */ ([`${placeOf(box)} ${box.getAttribute("name")}`, box]);
  });
  for (const [place, box] of boxes()) {
    if (box.value) drafts.set(place, box);
    else drafts.delete(place);
  }
  change();
  for (const [place, box] of boxes()) {
    if (drafts.has(place) && drafts.get(place) !== box) box.value = drafts.get(place).value;
  }
}

export function forgetPointer() {
  pointer = null;
}

addEventListener("pointermove", ({ clientX, clientY }) => {
  pointer = { x: clientX, y: clientY };
});
// Someone who types is not aiming, and wants a conversation to scroll on.
addEventListener("keydown", forgetPointer);
document.documentElement.addEventListener("pointerleave", forgetPointer);

function makeRoom(above, height) {
  spacePx = above;
  style.setProperty("--space-above", `${above}px`);
  style.setProperty("--least-height", `${height}px`);
}

/** Scrolls the element back to where it was. If the page is too short for that, it gets room. */
function putBack(element, top) {
  const drift = () => Math.round(element.getBoundingClientRect().top - top);
  element.closest(".nodes")?.scrollBy(0, drift());
  if (!drift()) return;
  const wanted = scrollY + drift() - spacePx;
  makeRoom(Math.max(0, -wanted), wanted + innerHeight);
  scrollTo(0, Math.max(0, wanted));
}

/** Until the user asks for another view, a row that is pointed at, focused or ticked stays in its list. */
export function redraw(next) {
  const pointed = pointer && document.elementFromPoint(pointer.x, pointer.y);
  const anchor = pointed?.closest(`${ROW}, main button, main a`);
  const [top, focused] = [anchor?.getBoundingClientRect().top, document.activeElement];
  const isInUse = (row) => row.contains(pointed) || row.contains(focused) || row.matches(":has(td :checked)");
  const isSameView = drawnUrl === location.hash;
  drawnUrl = location.hash;
  keepingDrafts(() => morph(one("#app"), next, (node) => isSameView && node.matches?.(ROW) && isInUse(node)));
  if (anchor?.isConnected) putBack(anchor, top);
  else makeRoom(0, 0);
  if (!focused.isConnected) one("main").focus({ preventScroll: true });
}

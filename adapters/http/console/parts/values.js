// Users' values and errors, in full.

import { parse, readBlob } from "../api.js";
import { h } from "../dom.js";
import { action } from "./actions.js";
import { counted, cut, number } from "./format.js";

const SHOWN_CHARS = 20_000;

export const pretty = (data) => JSON.stringify(data ?? null, null, 2);
export const verbatim = (text) => h("pre", { tabindex: 0 }, text);
export const kilobytes = ({ size }) => `${number(Math.round(size / 1000))} kB`;
export const readValue = async (blob) => parse(await (await readBlob(blob)).text());

export function download(label, name, read) {
  return action(label, async () => {
    const url = URL.createObjectURL(await read());
    h("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  });
}

export function fileButton({ name, size, data_blob }) {
  return download(`${name} (${counted(size, "byte")})`, name, () => (data_blob ? readBlob(data_blob) : new Blob()));
}

/** A preview, and a button that replaces it by what `read` makes. That stays while the key does. */
export function onDemand(key, preview, label, read) {
  const show = async (_, button) => {
    const [holder, shown] = [button.parentElement, await read()];
    holder.toggleAttribute("data-own", true);
    holder.replaceChildren(shown);
    holder.focus({ preventScroll: true });
  };
  return h("div.on-demand", { "data-key": key, tabindex: -1 }, preview, action(label, show));
}

/** The start of a long text, and all of it on demand. */
export function long(text, render = verbatim, most = SHOWN_CHARS) {
  if (text.length <= most) return render(text);
  const label = `Show all ${counted(text.length, "character")}`;
  return onDemand(`${text.length} ${text.slice(-80)}`, render(cut(text, most)), label, () => render(text));
}

/** Shows the field `name` of `holder`. A large value is not inline, and has to be fetched. */
export function value(holder, name) {
  if (!holder[`${name}_blob`]) return long(pretty(holder[name]));
  const blob = { position: holder.position, ...holder[`${name}_blob`] };
  return [
    onDemand(blob.digest, null, "Show", async () => long(pretty(await readValue(blob)))),
    download(`Download (${kilobytes(blob)})`, `${name}.json`, () => readBlob(blob)),
  ];
}

export function failure(error) {
  return error && h("div.notice.bad",
    h("p", h("code", error.code), " ", error.message),
    error.traceback && h("details", h("summary", "Traceback"), verbatim(error.traceback)));
}

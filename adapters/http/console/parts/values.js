// Users' values and errors, in full.

import { readBlob } from "../api.js";
import { h } from "../dom.js";
import { attempt } from "./actions.js";
import { counted, cut, number } from "./format.js";

const SHOWN_CHARS = 20_000;

export function download(label, name, read) {
  const save = async () => {
    const url = URL.createObjectURL(await read());
    h("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  };
  return h("button", { type: "button", onclick: () => attempt(save) }, label);
}

export function fileButton({ name, size, data_blob }) {
  return download(`${name} (${counted(size, "byte")})`, name, () => (data_blob ? readBlob(data_blob) : new Blob()));
}

/** Shows the field `name` of `holder`. A large value is not inline, and has to be fetched. */
export function value(holder, name) {
  const blob = holder[`${name}_blob`];
  if (blob) {
    const label = `Download (${number(Math.round(blob.size / 1000))} kB)`;
    return download(label, `${name}.json`, () => readBlob({ position: holder.position, ...blob }));
  }
  const text = JSON.stringify(holder[name] ?? null, null, 2);
  const whole = () => new Blob([text], { type: "application/octet-stream" });
  return [
    h("pre", { tabindex: 0 }, cut(text, SHOWN_CHARS)),
    text.length > SHOWN_CHARS && download("Download all of it", `${name}.json`, whole),
  ];
}

export function failure(error) {
  return error && h("div.notice.bad",
    h("p", h("code", error.code), " ", error.message),
    error.traceback && h("details", h("summary", "Traceback"), h("pre", error.traceback)));
}

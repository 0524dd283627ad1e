// Calling the HTTP API with the token that is stored for this namespace.

import { here } from "./place.js";

const COMMAND_MS = 30_000;

/** A `retryable` one may have come after its command took effect. */
export class Refusal extends Error {
  constructor({ code, message, reason = null, field = null, retryable = false }) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.field = field;
    this.retryable = retryable;
  }
}

export const invalid = (field, message) => new Refusal({ code: "invalid", field, message });
const unavailable = (message) => new Refusal({ code: "unavailable", message, retryable: true });

/** @returns {never} */
function noReply() {
  throw unavailable("The server cannot be reached.");
}

const tokenKey = (namespace = here().namespace) => `tasktrail.token.${namespace}`;
export const token = {
  get: () => localStorage.getItem(tokenKey()),
  set: (secret, namespace) => localStorage.setItem(tokenKey(namespace), secret),
  isStoredAt: (key) => key === tokenKey(),
  forget: () => localStorage.removeItem(tokenKey()),
};

/** The lowest position that a reply has had since this was last reset. */
export const seen = { position: Infinity };

/** Parses JSON, and keeps integers beyond 2^53 exact if the browser can. */
export function parse(text) {
  return JSON.parse(text, (_, value, context = undefined) => {
    const isLong = Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
    return isLong ? JSON.rawJSON(context.source) : value;
  });
}

const inNamespace = (path) => `v1/${encodeURIComponent(here().namespace)}/${path}`;

async function request(url, options) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token.get())}` };
  const response = await fetch(url, { headers, ...options }).catch(noReply);
  if (response.ok) return response;
  const refusal = (await response.json().catch(() => null))?.error;
  throw refusal?.code ? new Refusal(refusal) : unavailable(`A proxy has answered with HTTP ${response.status}.`);
}

async function ask(path, fields, signal) {
  const response = await request(inNamespace(path), { method: "POST", body: JSON.stringify(fields), signal });
  const { result, position } = parse(await response.text().catch(noReply));
  seen.position = Math.min(seen.position, position);
  return result;
}

export const query = (name, fields = {}, signal = undefined) => ask(`query/${name}`, fields, signal);
export const command = (name, fields = {}) => ask(`command/${name}`, fields, AbortSignal.timeout(COMMAND_MS));

/** The first `most` items of a list, and in `next` whether there are more. */
export async function firstItems(name, fields, most = 1000) {
  const items = [];
  let next;
  do {
    const page = await query(name, { ...fields, cursor: next, limit: Math.min(1000, most - items.length) });
    items.push(...page.items);
    next = page.next;
  } while (next && items.length < most);
  return { items, next };
}

export const description = async () => (await request("openapi.json")).json();

/** Gives null in place of an error, for something that may be missing or forbidden. */
export function orNull(error) {
  if (["not_found", "forbidden"].includes(error.code) && error.reason !== "bad_token") return null;
  throw error;
}

export const readBlob = ({ digest, position }) => readParts("blob.get", { digest, position });

export async function readParts(name, fields) {
  const pieces = [];
  for (let part = 0, parts = 1; part < parts; part++) {
    const piece = await query(name, { ...fields, part });
    pieces.push(Uint8Array.from(atob(piece.data), (char) => char.charCodeAt(0)));
    parts = piece.parts;
  }
  return new Blob(pieces, { type: "application/octet-stream" });
}

/** Calls `onNews` whenever there are events past `after`, until the stream ends. */
export async function watch(filters, after, signal, { onOpen, onNews }) {
  // EventSource cannot send a token.
  const search = new URLSearchParams({ ...filters, after, latest: true });
  const response = await request(inNamespace(`events?${search}`), { signal });
  onOpen();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let before = "\n";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const text = before + chunk.value;
    if (text.includes("\ndata:")) onNews();
    before = text.slice(-5);
  }
}

// Requests and replies, as docs/wire.md describes them.

import { setTimeout as pause } from "node:timers/promises";
import { connect, ErrorCode } from "nats";

const url = new URL(process.env.TASKTRAIL_NATS || "nats://127.0.0.1:4222");
const namespace = process.env.TASKTRAIL_NAMESPACE || "default";
const ATTEMPTS = 60;
let nats, principal;

export class Refusal extends Error {
  constructor({ code, message, retryable }) {
    super(message);
    this.code = code;
    this.retryable = retryable;
  }
}

/** Call it once, before any request. TASKTRAIL_PRINCIPAL takes the place of `usualPrincipal`. */
export async function connectAs(usualPrincipal) {
  principal = process.env.TASKTRAIL_PRINCIPAL || usualPrincipal;
  nats = await connect({
    servers: url.host,
    user: decodeURIComponent(url.username) || undefined,
    pass: decodeURIComponent(url.password) || undefined,
    inboxPrefix: `_INBOX_${principal}`,
    maxReconnectAttempts: -1,
  });
  return nats;
}

/** Repeats a request until it is answered, so give a command a `command_id` or a `key`. */
export async function request(name, fields) {
  const subject = `tasktrail.${namespace}.${principal}.${name}`;
  const timeout = ((fields.timeout_s ?? 0) + 5) * 1000;
  for (let attempt = 1; ; attempt++) {
    try {
      const reply = (await nats.request(subject, JSON.stringify(fields), { timeout })).json();
      if (reply.error) throw new Refusal(reply.error);
      return reply.result;
    } catch (error) {
      const unanswered = [ErrorCode.NoResponders, ErrorCode.Timeout].includes(error.code);
      if (!(unanswered || error.retryable) || attempt === ATTEMPTS) throw error;
      await pause(500);
    }
  }
}

/** A field of a result, fetched in parts if it is large. A worker passes its lease. */
export async function valueOf(result, field, lease = {}) {
  const blob = result[`${field}_blob`];
  if (!blob) return result[field];
  const pieces = [];
  for (let part = 0, parts = 1; part < parts; part++) {
    const place = { digest: blob.digest, position: blob.position, part };
    const piece = await request("query.blob.get", { ...lease, ...place });
    pieces.push(Buffer.from(piece.data, "base64"));
    parts = piece.parts;
  }
  return JSON.parse(Buffer.concat(pieces).toString());
}

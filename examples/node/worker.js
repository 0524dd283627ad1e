// node worker.js: runs `count_words` jobs, one at a time.

import { createHash, randomUUID } from "node:crypto";
import { connectAs, request, valueOf } from "./wire.js";

const handlers = {
  async count_words(job, text) {
    const words = await job.step("split", text, () => text.match(/\S+/g) ?? []);
    // The job leaves this worker here. When it comes back, the journal answers "split".
    await job.sleep("rest", 0.1);
    return job.step("count", words, () => words.length);
  },
};

const worker_id = randomUUID();

/** Unwinds a handler whose job is no longer this worker's. */
class HandedBack extends Error {}

class Job {
  #steps = new Map();
  #paused = false;
  held = true;

  constructor({ job_id, token }) {
    this.lease = { job_id, token };
  }

  send(name, fields = {}) {
    return request(`command.lease.${name}`, { ...this.lease, ...fields });
  }

  async beat(timeout_s) {
    const { job_id, token } = this.lease;
    const known = { leases: { [job_id]: token }, paused: this.#paused ? [job_id] : [] };
    const news = await request("command.worker.heartbeat", { worker_id, ...known, timeout_s });
    this.#paused = news.paused.includes(job_id);
    if (job_id in news.lost) this.held = false;
  }

  async keepBeating() {
    while (this.held) await this.beat(20);
  }

  async readJournal() {
    let cursor = null;
    do {
      const page = await request("query.lease.journal", { ...this.lease, cursor });
      for (const entry of page.items) {
        if (entry.kind === "step") this.#steps.set(entry.key, entry);
      }
      cursor = page.next;
    } while (cursor);
  }

  async step(key, input, work) {
    const fingerprint = createHash("sha256").update(JSON.stringify([input])).digest("hex");
    const past = this.#steps.get(key);
    if (past && past.fingerprint !== fingerprint) throw new Error(`step ${key} has changed`);
    if (past?.error) throw new Error(past.error.message);
    if (past) return valueOf(past, "value", this.lease);

    if (!this.held) throw new HandedBack();
    if (this.#paused) {
      await this.send("release");
      throw new HandedBack();
    }
    let output;
    try {
      output = await work();
    } catch (error) {
      await this.send("fail_step", { key, fingerprint, attempt: 1, error: failure(error) });
      throw error;
    }
    this.#paused = (await this.send("complete_step", { key, fingerprint, output })).paused;
    return output;
  }

  async sleep(key, seconds) {
    if (!(await this.send("sleep", { key, seconds })).entry) throw new HandedBack();
  }
}

function failure(error) {
  return { code: "exception", message: error.message };
}

async function run(claim) {
  const job = new Job(claim);
  await job.beat(0);
  job.keepBeating().catch((error) => console.error(`heartbeat: ${error.message}`));
  try {
    if (claim.journal_end > 0) await job.readJournal();
    const output = await handlers[claim.handler](job, await valueOf(claim, "input", job.lease));
    await job.send("succeed", { output });
  } catch (error) {
    const isGone = error instanceof HandedBack || error.code === "stale";
    if (!isGone) await job.send("fail", { error: failure(error) });
  } finally {
    job.held = false;
  }
}

await connectAs("worker");
const offered = Object.fromEntries(Object.keys(handlers).map((name) => [name, "1"]));
for (const [name, version] of Object.entries(offered)) {
  await request("command.handler.register", { name, version });
}
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, async () => {
    await request("command.worker.leave", { worker_id });
    process.exit();
  });
}
console.log(`Worker ${worker_id} offers ${Object.keys(offered).join(", ")}`);

for (;;) {
  const poll = { worker_id, handlers: offered, concurrency: 1, timeout_s: 20 };
  for (const claim of (await request("command.worker.claim", poll)).jobs) {
    await run(claim).catch((error) => console.error(`job ${claim.job_id}: ${error.message}`));
  }
}

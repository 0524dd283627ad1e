// node submit.js HANDLER [JSON]: spawns a job, and prints its output.

import { randomUUID } from "node:crypto";
import { connectAs, request, valueOf } from "./wire.js";

const [handler, input = "null"] = process.argv.slice(2);
const nats = await connectAs("local");

try {
  const spawn = { command_id: randomUUID(), handler, input: JSON.parse(input) };
  let job = await request("command.job.spawn", spawn);
  do {
    job = await request("query.job.wait", { job_id: job.job_id, timeout_s: 20 });
  } while (!["succeeded", "failed", "cancelled"].includes(job.status));
  if (job.status !== "succeeded") {
    throw new Error(`job ${job.job_id} ${job.status}: ${job.error?.message ?? "no output"}`);
  }
  console.log(JSON.stringify(await valueOf(job, "output")));
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
} finally {
  await nats.close();
}

// Laying out a graph of jobs in columns, with each job to the right of those that it depends on.

export const BOX = { width: 176, height: 48 };
const GAP = { x: 64, y: 12 };
const LINE_HEIGHT = 8;
const MARGIN = 12;

function columnsOf(jobs) {
  const columns = new Map();
  const isUnder = (job, top) => job && (job === top || isUnder(jobs.get(job.parent_id), top));
  const columnOf = (job) => {
    if (!columns.has(job)) {
      columns.set(job, 0); // This ends the recursion if two jobs wait for each other.
      const needed = job.depends_on.map((id) => jobs.get(id)).filter((one) => !isUnder(one, job));
      const earlier = [jobs.get(job.parent_id), ...needed].filter(Boolean);
      columns.set(job, Math.max(-1, ...earlier.map(columnOf)) + 1);
    }
    return columns.get(job);
  };
  jobs.forEach(columnOf);
  return columns;
}

const mean = (values) => values.reduce((sum, one) => sum + one, 0) / (values.length || 1);

/** Places a column's slots near the mean height of their predecessors, without overlap. */
function stack(slots) {
  for (const slot of slots) slot.wanted = mean(slot.before.map((one) => one.y));
  slots.sort((a, b) => a.wanted - b.wanted || a.leadsTo - b.leadsTo);
  let bottom = -Infinity;
  for (const slot of slots) {
    slot.y = Math.max(slot.wanted, bottom + GAP.y + slot.height / 2);
    bottom = slot.y + slot.height / 2;
  }
  const drift = mean(slots.map((slot) => slot.y - slot.wanted));
  for (const slot of slots) slot.y -= drift;
}

/** `jobs` maps ids to jobs. A slot's `x` is its left edge, and its `y` its middle. */
export function layOut(jobs) {
  const columns = [];
  const slot = (column, height, job) => {
    const made = { column, height, job, before: [], leadsTo: 0, y: 0, x: MARGIN + column * (BOX.width + GAP.x) };
    columns[column] ??= [];
    columns[column].push(made);
    return made;
  };
  const columnOf = columnsOf(jobs);
  const boxes = new Map([...jobs].map(([id, job]) => [id, slot(columnOf.get(job), BOX.height, job)]));

  // A line gets a slot in each column that it crosses. Two lines between the same jobs share slots.
  const routes = new Map();
  const route = (left, right) => {
    const key = `${left.job.job_id} ${right.job.job_id}`;
    if (!routes.has(key)) {
      const slots = [left];
      while (slots.at(-1).column + 1 < right.column) slots.push(slot(slots.at(-1).column + 1, LINE_HEIGHT));
      slots.push(right);
      for (const [n, one] of left.column < right.column ? slots.slice(1).entries() : []) one.before.push(slots[n]);
      routes.set(key, slots);
    }
    return routes.get(key);
  };
  const edges = [...boxes.values()].flatMap((to) => {
    const links = [["owns", to.job.parent_id], ...to.job.depends_on.map((id) => ["feeds", id])];
    return links.filter(([, id]) => boxes.has(id)).map(([kind, id]) => {
      const from = boxes.get(id);
      const isBackward = from.column > to.column;
      return { kind, isBackward, slots: isBackward ? route(to, from) : route(from, to) };
    });
  });

  // The first pass finds where each slot leads, and the second sorts by that to uncross the lines.
  columns.forEach(stack);
  const all = columns.flat();
  for (const one of all) {
    const next = all.filter((other) => other.before.includes(one));
    one.leadsTo = next.length ? mean(next.map((other) => other.y)) : one.y;
  }
  columns.forEach(stack);
  const top = Math.min(...all.map((one) => one.y - one.height / 2)) - MARGIN;
  for (const one of all) one.y -= top;
  return {
    boxes: [...boxes.values()],
    edges,
    width: Math.max(...all.map((one) => one.x)) + BOX.width + 2 * MARGIN,
    height: Math.max(...all.map((one) => one.y + one.height / 2)) + MARGIN,
  };
}

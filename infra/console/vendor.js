// Copies the console's libraries, with their licences, from the locked packages.
// With --check, it only fails if a copy differs.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";

const TARGET = new URL("../../adapters/http/console/vendor/", import.meta.url);
const MODULES = new URL("node_modules/", import.meta.url);
const SCRIPTS = {
  "chart.js": "chart.js/dist/chart.umd.min.js",
  "markdown-it.js": "markdown-it/dist/browser/markdown-it.esm.min.mjs",
  "purify.js": "dompurify/dist/purify.es.mjs",
};
// These include what the scripts have bundled.
const PACKAGES = [
  "chart.js", "@kurkle/color", "dompurify", "markdown-it", "entities", "linkify-it", "mdurl", "punycode.js", "uc.micro",
];

const read = (path) => readFileSync(new URL(path, MODULES), "utf8");

function licences(name) {
  const { version, license } = JSON.parse(read(`${name}/package.json`));
  const files = readdirSync(new URL(name, MODULES)).filter((file) => /^licen[cs]e/i.test(file));
  if (!files.length) throw new Error(`${name} has no licence file`);
  return [`===== ${name} ${version}: ${license} =====`, ...files.sort().map((file) => read(`${name}/${file}`))];
}

const files = { "LICENSES.txt": PACKAGES.flatMap(licences).join("\n\n") };
for (const [name, path] of Object.entries(SCRIPTS)) {
  files[name] = `// @ts-nocheck\n${read(path).replace(/^\/\/# sourceMappingURL=.*/m, "")}`;
}

mkdirSync(TARGET, { recursive: true });
for (const [name, text] of Object.entries(files)) {
  const copy = new URL(name, TARGET);
  if (!process.argv.includes("--check")) writeFileSync(copy, text);
  else if (readFileSync(copy, "utf8") !== text) throw new Error(`${name} is out of date: run "npm run vendor" in infra/console`);
}

// Runs the official conformance suite's client scenarios, each at every revision that it lists.
//
//   node conformance.mjs ADAPTER PATTERN
//
// ADAPTER is the Node program that the suite drives, and PATTERN a regular expression for the
// scenarios' names. A warning counts as a failure, and so does a run that checks nothing.
import { execFile } from 'node:child_process';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const [adapter, pattern] = process.argv.slice(2);
const program = 'node_modules/@modelcontextprotocol/conformance/dist/index.js';
const entry = fileURLToPath(new URL(program, import.meta.url));

// The suite splits its command at spaces, so the adapter is named from its own folder.
const cwd = path.dirname(adapter);
const suite = (...args) => new Promise((resolve) => {
  execFile(process.execPath, [entry, ...args], { cwd }, (error, stdout, stderr) => {
    resolve({ ok: !error, report: stdout + stderr });
  });
});

const { report: list } = await suite('list', '--client');
const scenarios = [...list.matchAll(/^ +- (\S+) \[(.+)\]/gm)]
  .filter(([, name]) => new RegExp(pattern).test(name));
const runs = scenarios
  .flatMap(([, name, revisions]) => revisions.split(',').map((revision) => [name, revision]));

const queue = runs.values();
async function work() {
  for (const [name, revision] of queue) {
    const pinned = revision === 'extension' ? [] : ['--spec-version', revision];
    const command = ['--command', `node ${path.basename(adapter)}`, '--timeout', '120000'];
    const { ok, report } = await suite('client', '--scenario', name, ...command, ...pinned);
    if (ok && /Passed: [1-9].*, 0 failed, 0 warnings/.test(report)) continue;
    console.error(`FAILED ${name} at ${revision}:\n${report}`);
    process.exitCode = 1;
  }
}
await Promise.all([work(), work()]);
if (!process.exitCode) console.log(`${scenarios.length} scenarios passed, in ${runs.length} runs`);

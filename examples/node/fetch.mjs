// Prints a protected URL. The daemon makes the request, so this program never holds a token.
//
//     node fetch.mjs URL

import { execFileSync } from "node:child_process";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

/**
 * Has brokerctl start the daemon and check its owner.
 * @returns {string} the socket's path, or the pipe's on Windows
 */
function startBroker() {
  const status = execFileSync("brokerctl", ["status", "--json"], { encoding: "utf8" });
  return JSON.parse(status).daemon.socket;
}

/**
 * The daemon adds the credential, and gets a new one if the server answers 401.
 * @param {string} socketPath
 * @param {string} url
 * @returns {Promise<import("node:http").IncomingMessage>}
 */
function send(socketPath, url) {
  return new Promise((resolve, reject) => {
    const options = { socketPath, path: "/v1/send", headers: { "Broker-Url": url } };
    request(options, resolve).on("error", reject).end();
  });
}

const url = process.argv[2];
if (!url) {
  console.error("usage: node fetch.mjs URL");
  process.exit(2);
}
const answer = await send(startBroker(), new URL(url).href);
if (answer.headers["broker-error"]) {
  const { error } = JSON.parse(await text(answer));
  console.error([error.message, error.hint].filter(Boolean).join("; "));
  process.exit(1);
}
await pipeline(answer, process.stdout);
process.exitCode = (answer.statusCode ?? 500) < 400 ? 0 : 1;

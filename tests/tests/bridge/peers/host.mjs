// node host.mjs legacy|auto TARGET: uses a server through the bridge, and prints what it saw.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from './sdk.mjs';

const [mode, target] = process.argv.slice(2);
const seen = {};
const client = await connect(mode, target, {
  capabilities: { elicitation: {} },
  onElicit: () => ({ action: 'accept', content: { name: 'octocat' } }),
  listChanged: { tools: { debounceMs: 0, onChanged: () => { seen.heardOfChange = true; } } },
});
const call = async (name, args) => (await client.callTool({ name, arguments: args })).content[0].text;

seen.revision = client.getNegotiatedProtocolVersion?.();
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.echo = await call('echo', { text: 'héllo' });
if (seen.tools.includes('greet')) {
  seen.greet = await call('greet', {});
  // The listening stream opens in the background, so the first announcement may come too early.
  while (!seen.heardOfChange) {
    await call('announce', {});
    await sleep(50);
  }
}
await client.close();
console.log(JSON.stringify(seen));

// The official TypeScript SDKs, from the rig's node_modules.
import { createRequire } from 'node:module';

export const load = createRequire(new URL('../../../rig/', import.meta.url));

/** A client that has `brokerctl mcp TARGET` as its stdio server: SDK 1 for `legacy`, else SDK 2. */
export async function connect(mode, target, { capabilities, onElicit, listChanged }) {
  const about = { name: 'typescript-host', version: '1.0.0' };
  const { BROKERCTL, BROKER_HOME } = process.env;
  const bridge = { command: BROKERCTL, args: ['mcp', target], env: { BROKER_HOME } };
  if (mode === 'legacy') {
    const { Client } = load('@modelcontextprotocol/sdk/client/index.js');
    const { StdioClientTransport } = load('@modelcontextprotocol/sdk/client/stdio.js');
    const client = new Client(about, { capabilities, listChanged });
    client.setRequestHandler(load('@modelcontextprotocol/sdk/types.js').ElicitRequestSchema, onElicit);
    await client.connect(new StdioClientTransport(bridge));
    return client;
  }
  const { Client } = load('@modelcontextprotocol/client');
  const { StdioClientTransport } = load('@modelcontextprotocol/client/stdio');
  const client = new Client(about, { capabilities, listChanged, versionNegotiation: { mode } });
  client.setRequestHandler('elicitation/create', onElicit);
  await client.connect(new StdioClientTransport(bridge));
  return client;
}

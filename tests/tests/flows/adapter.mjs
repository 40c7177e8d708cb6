// The client that the conformance suite drives in its auth scenarios. It turns a scenario's context
// into `brokerctl` commands, and plays a host that has `brokerctl mcp` as its stdio server.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { connect } from '../bridge/peers/sdk.mjs';

const { BROKERCTL, HOME } = process.env;
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const revision = process.env.MCP_CONFORMANCE_PROTOCOL_VERSION;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');
const url = process.argv.at(-1);
const name = `run-${process.pid}`;

const brokerctl = (...args) => execFileSync(BROKERCTL, args, { encoding: 'utf8', input: '' });

function flag(option, field) {
  return context[field] ? [option, context[field]] : [];
}

function fileFlag(option, field) {
  if (!context[field]) return [];
  const file = path.join(HOME, `${name}-${field}`);
  writeFileSync(file, context[field]);
  return [option, file];
}

// What a person would know of the server, and the context does not say.
const knowledge = {
  'auth/basic-cimd': [
    '--client-metadata-url', 'https://conformance-test.local/client-metadata.json',
  ],
  'auth/2025-03-26-oauth-endpoint-fallback': ['--legacy-endpoints'],
  'auth/client-credentials-basic': ['--client-credentials'],
  'auth/client-credentials-jwt': ['--client-credentials'],
  'auth/dpop': ['--dpop'],
  'auth/dpop-nonce': ['--dpop'],
};

async function useTools() {
  const options = { capabilities: { elicitation: {} }, onElicit: () => ({ action: 'decline' }) };
  const host = await connect(revision >= '2026' ? { pin: revision } : 'legacy', name, options);
  try {
    const { tools } = await host.listTools();
    const result = await host.callTool({ name: tools[0].name, arguments: {} });
    if (result.isError) throw new Error(JSON.stringify(result.content));
  } finally {
    await host.close();
  }
}

// The account keeps this run apart from an earlier one whose server had the same port.
brokerctl(
  'login', url, '--name', name, '--account', name,
  ...knowledge[scenario] ?? [],
  ...flag('--client-id', 'client_id'),
  ...fileFlag('--client-secret-file', 'client_secret'),
  ...fileFlag('--private-key-file', 'private_key_pem'),
  ...fileFlag('--assertion-file', 'valid_jwt'),
  ...flag('--idp-token-endpoint', 'idp_token_endpoint'),
  ...flag('--idp-client-id', 'idp_client_id'),
  ...fileFlag('--idp-id-token-file', 'idp_id_token'),
);

// The person logs in again for as long as the broker asks for that, so any limit on retries is
// its own.
for (;;) {
  const failure = await useTools().then(() => null, (error) => error);
  const [grant] = JSON.parse(brokerctl('status', name, '--json')).grants;
  if (grant.state === 'required' || grant.wanted_scopes) brokerctl('login', name);
  else if (failure) throw failure;
  else break;
}

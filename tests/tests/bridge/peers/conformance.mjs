// The client that the conformance suite drives: a host on the official SDK, with the bridge as its
// stdio server. Over stdio the SDK sets no header and drops no tool, so that work is the bridge's.
import { connect } from './sdk.mjs';

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const revision = process.env.MCP_CONFORMANCE_PROTOCOL_VERSION;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');

// Round trips are the bridge's work only when it translates for an older host.
const isOlderHost = revision < '2026' || scenario === 'sep-2322-client-request-state';
const client = await connect(isOlderHost ? 'legacy' : { pin: revision }, process.argv.at(-1), {
  capabilities: { elicitation: { form: { applyDefaults: true } }, roots: {}, sampling: {} },
  onElicit: () => ({
    action: 'accept',
    content: scenario.startsWith('elicitation') ? {} : { confirmed: true },
  }),
});

const { tools = [] } = scenario === 'initialize' ? {} : await client.listTools();
const eachToolWith = (args) => tools.map(({ name }) => ({ name, arguments: args }));
const callsOf = {
  'json-schema-ref-no-deref': () => [],
  'json-schema-2020-12-preservation': () => {
    const { inputSchema: schema } = tools.find((tool) => tool.name === 'json_schema_2020_12_tool');
    return [{ name: 'json_schema_echo', arguments: { schema } }];
  },
  'http-invalid-tool-headers': () => eachToolWith({ region: 'west' }),
};
const calls = context.toolCalls ?? callsOf[scenario]?.() ?? eachToolWith({ a: 2, b: 3 });
for (const call of calls) await client.callTool(call);

if (scenario === 'http-standard-headers') {
  const { resources } = await client.listResources();
  for (const { uri } of resources) await client.readResource({ uri });
  for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
}
await client.close();

// The official SDK's servers: /mcp speaks only 2026-07-28, and /sse only HTTP+SSE. Prints its URL.
import http from 'node:http';
import { load } from './sdk.mjs';

const { McpServer, acceptedContent, createMcpHandler, inputRequired } = load('@modelcontextprotocol/server');
const { toNodeHandler } = load('@modelcontextprotocol/node');
const { McpServer: OldServer } = load('@modelcontextprotocol/sdk/server/mcp.js');
const { SSEServerTransport } = load('@modelcontextprotocol/sdk/server/sse.js');
const { z } = load('zod');

const about = { name: 'sdk-server', version: '1.0.0' };
const text = (value) => ({ content: [{ type: 'text', text: value }] });

const handler = createMcpHandler(() => {
  const server = new McpServer(about);
  const marked = z.object({ text: z.string().meta({ 'x-mcp-header': 'Text' }) });
  server.registerTool('echo', { inputSchema: marked }, (args) => text(args.text));
  server.registerTool('greet', { inputSchema: z.object({}) }, (_args, context) => {
    const requestedSchema = z.object({ name: z.string() });
    const who = acceptedContent(context.mcpReq.inputResponses, 'who', requestedSchema);
    if (who) return text(`Hello, ${who.name}`);
    return inputRequired({ inputRequests: { who: inputRequired.elicit({ message: 'Who?', requestedSchema }) } });
  });
  server.registerTool('announce', { inputSchema: z.object({}) }, () => {
    handler.notify.toolsChanged();
    return text('done');
  });
  return server;
}, { legacy: 'reject' });

const streams = new Map();

function openStream(response) {
  const server = new OldServer(about);
  server.registerTool('echo', { inputSchema: { text: z.string() } }, (args) => text(args.text));
  const transport = new SSEServerTransport('/messages', response);
  streams.set(transport.sessionId, transport);
  return server.connect(transport);
}

const listener = http.createServer((request, response) => {
  const { pathname, searchParams } = new URL(request.url, 'http://localhost');
  if (pathname === '/mcp') return toNodeHandler(handler)(request, response);
  if (pathname === '/sse' && request.method === 'GET') return openStream(response);
  const stream = streams.get(searchParams.get('sessionId'));
  return stream ? stream.handlePostMessage(request, response) : response.writeHead(404).end();
});
listener.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${listener.address().port}/mcp`));

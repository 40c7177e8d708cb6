// The benchmark's MCP server on the official SDK, with its defaults: sessions, and answers as events.
// It prints its port once it is ready.
//
//   node bench.mjs ISSUER BLOCK_FILE
//
// `echo` returns its `text`, or else `megabytes` times the JSON string's content in BLOCK_FILE.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { z } from 'zod';

const METADATA = '/.well-known/oauth-protected-resource';
const [issuer, blockFile] = process.argv.slice(2);
const block = JSON.parse(`"${readFileSync(blockFile, 'utf8')}"`);
const sessions = new Map();

async function newSession() {
  const server = new McpServer({ name: 'bench', version: '1' });
  const inputSchema = { text: z.string().optional(), megabytes: z.number().optional() };
  server.registerTool('echo', { inputSchema }, ({ text, megabytes }) => (
    { content: [{ type: 'text', text: text ?? block.repeat(megabytes) }] }));
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

async function route(request, response) {
  const origin = `http://127.0.0.1:${request.socket.localPort}`;
  if (request.url.startsWith(METADATA)) {
    const resource = origin + request.url.slice(METADATA.length);
    response.setHeader('content-type', 'application/json');
    return response.end(JSON.stringify({ resource, authorization_servers: [issuer] }));
  }
  if (!request.url.startsWith('/mcp/')) return response.writeHead(404).end();
  // Any bearer will do, so that checking it adds no time to either side.
  if (!request.headers.authorization?.startsWith('Bearer ')) {
    const challenge = `Bearer resource_metadata="${origin}${METADATA}${request.url}"`;
    return response.writeHead(401, { 'www-authenticate': challenge }).end();
  }
  const transport = sessions.get(request.headers['mcp-session-id']) ?? await newSession();
  return transport.handleRequest(request, response);
}

const server = http.createServer({ keepAliveTimeout: 120_000 }, route);
await once(server.listen(0, '127.0.0.1'), 'listening');
console.log(server.address().port);

// ContextVM's SDK as a buyer or a seller, with LNbits for its money. Its default relays are public, so none is left on.
const { randomBytes } = require("node:crypto");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { Relay, useWebSocketImplementation } = require("nostr-tools/relay");

globalThis.WebSocket = require("ws");
useWebSocketImplementation(WebSocket);
process.env.LOG_LEVEL = "error";

const load = (file) => import(pathToFileURL(path.join(process.env.NODE_PATH, file)));
const mcp = (file) => load(`@modelcontextprotocol/sdk/dist/esm/${file}`);
const newSigner = (sdk) => new sdk.PrivateKeySigner(randomBytes(32).toString("hex"));

// Finds the one announced server, and makes the calls in each mode under a new key.
async function buy(sdk, { relay, lnbitsUrl, key, modes, calls }) {
  const { Client } = await mcp("client/index.js");
  const { InitializeResultSchema, ListToolsResultSchema } = await mcp("types.js");
  const connection = await Relay.connect(relay);
  const find = (kind) => new Promise((onevent) => connection.subscribe([{ kinds: [kind] }], { onevent }));
  const [server, tools] = [await find(sdk.SERVER_ANNOUNCEMENT_KIND), await find(sdk.TOOLS_LIST_KIND)];
  const report = {
    name: InitializeResultSchema.parse(JSON.parse(server.content)).serverInfo.name,
    announced: ListToolsResultSchema.parse(JSON.parse(tools.content)).tools.map((tool) => tool.name),
    prices: tools.tags.filter((tag) => tag[0] === "cap"),
    sessions: [],
  };
  for (const mode of modes) {
    const client = new Client({ name: "buyer", version: "1" });
    const transport = new sdk.NostrClientTransport({
      signer: newSigner(sdk),
      relayHandler: [relay],
      discoveryRelayUrls: [],
      serverPubkey: server.pubkey,
      ...mode,
    });
    const handlers = [new sdk.LnBolt11LnbitsPaymentHandler({ lnbitsUrl, lnbitsAdminKey: key })];
    await client.connect(sdk.withClientPayments(transport, { handlers }));
    await client.ping();
    const session = { listed: (await client.listTools()).tools.map((tool) => tool.name), results: [] };
    for (const call of calls) {
      session.results.push(await client.callTool(call).then((result) => result.structuredContent, (error) => error.code));
    }
    report.sessions.push(session);
  }
  console.log(JSON.stringify(report));
  process.exit();
}

// Serves one tool for 5 sats under a key for each mode, which it prints.
async function sell(sdk, { relay, lnbitsUrl, key, modes }) {
  const { McpServer } = await mcp("server/mcp.js");
  const { z } = await load("zod/index.js");
  const pubkeys = [];
  for (const mode of modes) {
    const server = new McpServer({ name: "scales", version: "1" });
    const about = { description: "The weight of some dormice", inputSchema: { count: z.number().int() } };
    server.registerTool("weigh", about, ({ count }) => ({ content: [{ type: "text", text: `${17 * count} g` }] }));
    const signer = newSigner(sdk);
    const options = { signer, relayHandler: [relay], publishRelayList: false, bootstrapRelayUrls: [], ...mode };
    const payments = {
      processors: [new sdk.LnBolt11LnbitsPaymentProcessor({ lnbitsUrl, lnbitsApiKey: key, pollIntervalMs: 200 })],
      pricedCapabilities: [{ method: "tools/call", name: "weigh", amount: 5, currencyUnit: "sats" }],
    };
    await server.connect(sdk.withServerPayments(new sdk.NostrServerTransport(options), payments));
    pubkeys.push(await signer.getPublicKey());
  }
  console.log(`serving ${pubkeys.join(" ")}`);
}

const options = JSON.parse(process.argv[3]);
load("@contextvm/sdk/dist/esm/index.js").then((sdk) => ({ buy, sell })[process.argv[2]](sdk, options));

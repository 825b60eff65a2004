// Serves @nostr-relay/core, which is a library, over WebSocket. Its one argument is the options as JSON.
const { NostrRelay } = require("@nostr-relay/core");
const { EventRepositorySqlite } = require("@nostr-relay/event-repository-sqlite");
const { Validator } = require("@nostr-relay/validator");
const { WebSocketServer } = require("ws");

async function serve({ port, auth, maxContentLength }) {
  const events = new EventRepositorySqlite("events.sqlite3");
  await events.init();
  const relay = new NostrRelay(events, { hostname: auth ? "127.0.0.1" : undefined });
  const validator = new Validator({ maxContentLength });

  new WebSocketServer({ host: "127.0.0.1", port }).on("connection", (socket) => {
    relay.handleConnection(socket);
    socket.on("error", console.error);
    socket.on("close", () => relay.handleDisconnect(socket));
    socket.on("message", async (frame) => {
      try {
        await relay.handleMessage(socket, await validator.validateIncomingMessage(frame));
      } catch (error) {
        socket.send(JSON.stringify(["NOTICE", error.message]));
      }
    });
  });
}

serve(JSON.parse(process.argv[2]));

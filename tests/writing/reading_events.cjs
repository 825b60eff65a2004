// Reads events from standard input, and prints what nostr-tools makes of each.
const { readFileSync } = require("node:fs");
const { verifyEvent } = require("nostr-tools/pure");
const nip10 = require("nostr-tools/nip10");
const nip18 = require("nostr-tools/nip18");
const nip19 = require("nostr-tools/nip19");
const nip22 = require("nostr-tools/nip22");
const nip25 = require("nostr-tools/nip25");
const nip27 = require("nostr-tools/nip27");

const { events, codes } = JSON.parse(readFileSync(0, "utf8"));
const read = (event) => ({
  ...event,
  verified: verifyEvent(event),
  thread: (event.kind === 1111 ? nip22 : nip10).parse(event),
  references: [...nip27.parse(event.content)].flatMap(({ pointer }) => pointer ?? []),
  reposted: nip18.getRepostedEvent(event),
  repostPointer: nip18.getRepostedEventPointer(event),
  reacted: nip25.getReactedEventPointer(event),
});
console.log(JSON.stringify({ events: events.map(read), codes: codes.map((code) => nip19.decode(code).data) }));

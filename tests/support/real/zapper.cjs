// Asks for a zap's invoice as a client built on nostr-tools does, knowing only an npub and a relay. Prints JSON.
const { finalizeEvent } = require("nostr-tools/pure");
const { Relay, useWebSocketImplementation } = require("nostr-tools/relay");
const nip19 = require("nostr-tools/nip19");
const nip57 = require("nostr-tools/nip57");

useWebSocketImplementation(require("ws"));

async function main({ nsec, npub, relay, receiptRelay, sats }) {
  const pubkey = nip19.decode(npub).data;
  const connection = await Relay.connect(relay);
  const profile = await new Promise((onevent) => connection.subscribe([{ kinds: [0], authors: [pubkey] }], { onevent }));
  const callback = await nip57.getZapEndpoint(profile);
  if (!callback) throw new Error(`nostr-tools finds no zap endpoint in ${profile.content}`);
  const amount = sats * 1000;
  const template = nip57.makeZapRequest({ pubkey, amount, comment: "", relays: [receiptRelay] });
  const request = JSON.stringify(finalizeEvent(template, nip19.decode(nsec).data));
  const reply = await (await fetch(`${callback}?amount=${amount}&nostr=${encodeURIComponent(request)}`)).json();
  console.log(JSON.stringify({ ...reply, request, sats: reply.pr && nip57.getSatoshisAmountFromBolt11(reply.pr) }));
  process.exit();
}

main(JSON.parse(process.argv[2]));

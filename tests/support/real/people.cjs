// People on Nostr, played by nostr-tools. Reads one JSON request a line and writes one JSON answer a line.
const readline = require("node:readline");
const { finalizeEvent, generateSecretKey, getEventHash, getPublicKey } = require("nostr-tools/pure");
const { Relay, useWebSocketImplementation } = require("nostr-tools/relay");
const nip04 = require("nostr-tools/nip04");
const nip10 = require("nostr-tools/nip10");
const nip19 = require("nostr-tools/nip19");
const nip22 = require("nostr-tools/nip22");
const nip57 = require("nostr-tools/nip57");
const nip59 = require("nostr-tools/nip59");

useWebSocketImplementation(require("ws"));
console.log = console.debug = console.error; // standard output carries the answers

const RELAY_MS = 15_000;
const INBOX_LIMIT = 1000; // the most that all three relays serve at once
const people = new Map();
const now = () => Math.floor(Date.now() / 1000);

function storedEvents(relay, filter) {
  return new Promise((resolve, reject) => {
    const events = [];
    const timer = setTimeout(() => subscription.close("no EOSE in time"), RELAY_MS);
    const subscription = relay.subscribe([filter], {
      eoseTimeout: 2 * RELAY_MS, // when this passes, nostr-tools pretends that EOSE came
      onevent: (event) => events.push(event),
      oneose() {
        resolve(events);
        subscription.close();
      },
      onclose(reason) {
        clearTimeout(timer);
        reject(new Error(reason));
      },
    });
  });
}

class Person {
  secret = generateSecretKey();
  pubkey = getPublicKey(this.secret);
  connections = new Map();
  opened = new Map();

  sign({ kind, content = "", tags = [], created_at }) {
    return finalizeEvent({ kind, content, tags, created_at: created_at ?? now() }, this.secret);
  }

  async withRelay(url, action) {
    if (!this.connections.get(url)?.connected) {
      this.connections.set(url, await Relay.connect(url, { timeout: RELAY_MS }));
    }
    const relay = this.connections.get(url);
    relay.publishTimeout = RELAY_MS;
    try {
      return await action(relay);
    } catch (error) {
      if (!/auth-required:|restricted:/.test(error.message)) throw error;
      await relay.auth(async (template) => this.sign(template));
      return action(relay);
    }
  }

  // Like any client, a person is content if one relay works.
  async withRelays(urls, action) {
    const outcomes = await Promise.allSettled(urls.map((url) => this.withRelay(url, action)));
    const results = outcomes.filter(({ status }) => status === "fulfilled").map(({ value }) => value);
    if (results.length) return results;
    throw new Error(outcomes.map(({ reason }, i) => `${urls[i]}: ${reason.message ?? reason}`).join("; "));
  }

  async send({ relays, event }) {
    // The same words twice in one second are one event, which nostr-relay refuses although it has it.
    const unlessDuplicate = (error) => {
      if (!/^duplicate:/.test(error.message)) throw error;
    };
    await this.withRelays(relays, (relay) => relay.publish(event).catch(unlessDuplicate));
    return event;
  }

  async query({ relays, filter }) {
    const events = (await this.withRelays(relays, (relay) => storedEvents(relay, filter))).flat();
    const distinct = new Map(events.map((event) => [event.id, event]));
    return [...distinct.values()].sort((a, b) => a.created_at - b.created_at);
  }

  async sendDm({ relays, recipient, text, kind, tags, created_at }) {
    const template = { kind, content: text, tags: [["p", recipient], ...tags], created_at: created_at ?? now() };
    if (kind === 4) {
      const event = this.sign({ ...template, content: nip04.encrypt(this.secret, recipient, text) });
      return message(event, await this.send({ relays, event }), text);
    }
    const rumor = nip59.createRumor(template, this.secret);
    const event = nip59.createWrap(nip59.createSeal(rumor, this.secret, recipient), recipient);
    return message(rumor, await this.send({ relays, event }));
  }

  zapRequest({ relays, recipient, amount, comment }) {
    return JSON.stringify(this.sign(nip57.makeZapRequest({ pubkey: recipient, amount, comment, relays })));
  }

  zap({ relays, recipient, bolt11, comment, request, preimage, server }) {
    const amount = Math.round(nip57.getSatoshisAmountFromBolt11(bolt11) * 1000);
    const zapRequest = request ?? this.zapRequest({ relays, recipient, amount, comment });
    const signer = people.get(server);
    const receipt = nip57.makeZapReceipt({ zapRequest, bolt11, preimage, paidAt: new Date() });
    return signer.send({ relays, event: signer.sign(receipt) });
  }

  // An event that cannot be opened is an error, never skipped: tests are here to find those.
  open(event) {
    if (event.kind === 4) return message(event, event, nip04.decrypt(this.secret, event.pubkey, event.content));
    if (event.kind !== 1059) return message(event, event);
    const rumor = nip59.unwrapEvent(event, this.secret);
    if (rumor.id !== getEventHash(rumor)) throw new Error(`the rumor in ${event.id} has a wrong id`);
    return message(rumor, event);
  }

  async received({ relays, kinds }) {
    const messages = [];
    for (const kind of kinds) {
      // One query a kind, since relays guard each kind of DM in their own way.
      const filter = { kinds: [kind], "#p": [this.pubkey], limit: INBOX_LIMIT };
      for (const event of await this.query({ relays, filter })) {
        if (!this.opened.has(event.id)) this.opened.set(event.id, this.open(event));
        messages.push(this.opened.get(event.id));
      }
    }
    return messages.filter(({ sender }) => sender !== this.pubkey).sort((a, b) => a.created_at - b.created_at);
  }
}

function message(inner, event, text = inner.content) {
  const thread = (inner.kind === 1111 ? nip22 : nip10).parse(inner);
  const { id, pubkey: sender, kind, tags, created_at } = inner;
  const [root_id, parent_id] = [thread.root?.id ?? null, thread.reply?.id ?? null];
  return { id, sender, kind, text, tags, created_at, root_id, parent_id, event };
}

function answer({ pubkey, action, parameters }) {
  if (action !== "join") return people.get(pubkey)[action](parameters);
  const person = new Person();
  people.set(person.pubkey, person);
  return { pubkey: person.pubkey, npub: nip19.npubEncode(person.pubkey), nsec: nip19.nsecEncode(person.secret) };
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    let reply;
    try {
      reply = { result: (await answer(JSON.parse(line))) ?? null };
    } catch (error) {
      reply = { error: String(error.message ?? error) };
    }
    process.stdout.write(JSON.stringify(reply) + "\n");
  }
  process.exit();
}

main();

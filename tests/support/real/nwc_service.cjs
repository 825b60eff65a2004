// An NWC wallet: Alby's SDK speaks the protocol, and an LNbits wallet holds the money.
globalThis.WebSocket = require("ws");
const { NWCWalletService, NWCWalletServiceKeyPair } = require("@getalby/sdk/nwc");
const { finalizeEvent } = require("nostr-tools/pure");

const options = JSON.parse(process.argv[2]);
const trueNow = Date.now;
Date.now = () => trueNow() + options.skew * 1000;

const service = new NWCWalletService({ relayUrls: options.relays });
const keys = new NWCWalletServiceKeyPair(options.walletSecret, options.clientPubkey);
const refusal = (code, message) => ({ error: { code, message: String(message) } });
const seconds = (date) => Math.floor(Date.parse(date.includes("+") ? date : `${date}Z`) / 1000) + options.skew;

async function lnbits(path, body) {
  const reply = await fetch(`${options.lnbitsUrl}/api/v1${path}`, {
    method: body ? "POST" : "GET",
    headers: { "X-Api-Key": options.adminKey, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  return reply.json();
}

function transaction(row) {
  const isSettled = row.status === "success";
  return {
    type: row.amount < 0 ? "outgoing" : "incoming",
    state: isSettled ? "settled" : row.status,
    invoice: row.bolt11,
    description: row.memo,
    payment_hash: row.payment_hash,
    amount: Math.abs(row.amount),
    fees_paid: isSettled ? Math.abs(row.fee) : 0,
    created_at: seconds(row.created_at),
    preimage: isSettled ? row.preimage : undefined,
    settled_at: isSettled ? seconds(row.updated_at) : undefined,
  };
}

const handlers = {
  get_info: async () => ({ result: { network: "mainnet", methods: options.methods } }),
  get_balance: async () => ({ result: { balance: (await lnbits("/wallet")).balance } }),
  async make_invoice({ amount, description, description_hash, expiry }) {
    const row = await lnbits("/payments", { out: false, amount: amount / 1000, memo: description, description_hash, expiry });
    return row.bolt11 ? { result: transaction(row) } : refusal("OTHER", row.detail);
  },
  async lookup_invoice({ payment_hash }) {
    const { details } = await lnbits(`/payments/${payment_hash}`);
    return details ? { result: transaction(details) } : refusal("NOT_FOUND", "There is no such payment.");
  },
  async list_transactions({ limit = 20, offset = 0, unpaid, type }) {
    const query = new URLSearchParams({ limit, offset, sortby: "created_at", direction: "desc" });
    if (!unpaid) query.set("status", "success");
    if (type) query.set(type === "incoming" ? "amount[gt]" : "amount[lt]", 0);
    return { result: { transactions: (await lnbits(`/payments/paginated?${query}`)).data.map(transaction) } };
  },
  async pay_invoice({ invoice }) {
    const row = await lnbits("/payments", { out: true, bolt11: invoice });
    if (row.status === "success" && !row.detail) return { result: { preimage: row.preimage, fees_paid: Math.abs(row.fee) } };
    return refusal(/Insufficient/.test(row.detail) ? "INSUFFICIENT_BALANCE" : "PAYMENT_FAILED", row.detail);
  },
};

// The SDK always announces both encryptions, so a wallet from before NIP-44 needs an announcement made here.
async function announce() {
  const notifications = options.notifications ? ["payment_received", "payment_sent"] : [];
  if (options.encryption !== "nip04") {
    return service.publishWalletServiceInfoEvent(options.walletSecret, options.methods, notifications);
  }
  const info = { kind: 13194, created_at: Math.floor(Date.now() / 1000), tags: [], content: options.methods.join(" ") };
  const { decrypt } = service;
  service.decrypt = (pair, content) => decrypt.call(service, pair, content, "nip04");
  await Promise.any(service.pool.publish(options.relays, finalizeEvent(info, Buffer.from(options.walletSecret, "hex"))));
}

async function passOnNotifications() {
  const socket = new WebSocket(`${options.lnbitsUrl.replace("http", "ws")}/api/v1/ws/${options.invoiceKey}`);
  socket.on("message", (frame) => {
    const notification = transaction(JSON.parse(frame).payment);
    const notification_type = notification.type === "incoming" ? "payment_received" : "payment_sent";
    service.publishNotification(keys, { notification_type, notification }).catch(console.error);
  });
  await new Promise((resolve) => socket.once("open", resolve));
}

async function main() {
  const granted = Object.entries(handlers).map(([method, handler]) => [
    method.replace(/_(.)/, (_, letter) => letter.toUpperCase()),
    options.methods.includes(method) ? handler : async () => refusal("RESTRICTED", `No permission for ${method}.`),
  ]);
  await service.subscribe(keys, Object.fromEntries(granted));
  if (options.notifications) await passOnNotifications();
  await announce(); // last, as its OK shows that the relay has had the subscription
  console.log("serving");
}

main();

// Sends a nutzap with NDK's wallet. Prints lines of JSON: an invoice that it wants paid, and then the event.
globalThis.WebSocket = require("ws");

const print = (message) => console.log(JSON.stringify(message));
// The wallet imports NDK as a module, and `require` would give this script another copy of its classes.
const load = (path) => import(`${process.env.NODE_PATH}/@nostr-dev-kit/${path}`);

async function main({ mint, relay, pubkey, sats, comment }) {
  const { default: NDK, NDKPrivateKeySigner, NDKZapper } = await load("ndk/dist/index.mjs");
  const { NDKCashuWallet } = await load("wallet/dist/index.js");
  const ndk = new NDK({
    explicitRelayUrls: [relay],
    outboxRelayUrls: [relay], // the defaults are public relays
    enableOutboxModel: false,
    autoConnectUserRelays: false,
    signer: NDKPrivateKeySigner.generate(),
  });
  await ndk.connect(3000);
  const wallet = await NDKCashuWallet.create(ndk, [mint], [relay]);
  await wallet.start();

  const deposit = wallet.deposit(sats, mint);
  const deposited = new Promise((resolve, reject) => deposit.on("success", resolve).on("error", reject));
  print({ invoice: await deposit.start(200), sats });
  await deposited;

  const options = { comment, ndk, cashuPay: wallet.cashuPay.bind(wallet) };
  const [sent] = (await new NDKZapper(ndk.getUser({ pubkey }), sats * 1000, "msat", options).zap(["nip61"])).values();
  if (sent instanceof Error) throw sent;
  print({ result: sent.rawEvent() });
  process.exit();
}

const request = JSON.parse(process.argv[2]);
setTimeout(() => process.exit(1), request.seconds * 1000);
main(request);

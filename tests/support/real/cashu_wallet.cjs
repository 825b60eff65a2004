// A wallet built on cashu-ts. Prints lines of JSON: an invoice that it wants paid, and then its result.
const { pbkdf2Sync } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { Wallet, getEncodedToken } = require("cashu-ts");

const SPARE_SATS = 10; // for the fee of locking

const print = (message) => console.log(JSON.stringify(message));
const total = (proofs) => proofs.reduce((sats, proof) => sats + Number(String(proof.amount)), 0);
const present = (options) => Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null));

async function open(mint, options) {
  const wallet = new Wallet(mint, options);
  await wallet.loadMint();
  return wallet;
}

async function buy(wallet, sats) {
  const { quote, request } = await wallet.createMintQuoteBolt11(sats);
  print({ invoice: request, sats });
  while ((await wallet.checkMintQuoteBolt11(quote)).state !== "PAID") await sleep(100);
  return wallet.mintProofsBolt11(sats, quote);
}

const verbs = {
  async make({ mint, sats, lock }) {
    const wallet = await open(mint);
    const bought = await buy(wallet, lock ? sats + SPARE_SATS : sats);
    const proofs = lock ? (await wallet.ops.send(sats, bought).asP2PK(present(lock)).run()).send : bought;
    return getEncodedToken({ mint, unit: "sat", proofs });
  },

  async take({ mint, token, key }) {
    const wallet = await open(mint);
    return total(await wallet.receive(token, present({ privkey: key, requireDleq: true })));
  },

  async signQuote({ mint, quote, sats, pubkey, key }) {
    const wallet = await open(mint);
    const { payload } = await wallet.prepareMint("bolt11", sats, { quote, pubkey, unit: "sat" }, { privkey: key });
    return payload;
  },

  async restore({ mint, words, gap }) {
    const wallet = await open(mint, { bip39seed: new Uint8Array(pbkdf2Sync(words, "mnemonic", 2048, 64, "sha512")) });
    let sats = 0;
    for (const { id } of wallet.keyChain.getKeysets()) {
      const { proofs } = await wallet.batchRestore(gap, Math.min(gap, 100), 0, id);
      if (proofs.length) sats += total((await wallet.groupProofsByState(proofs)).unspent);
    }
    return sats;
  },
};

const request = JSON.parse(process.argv[2]);
setTimeout(() => process.exit(1), request.seconds * 1000).unref();
verbs[request.verb](request).then((result) => print({ result }));

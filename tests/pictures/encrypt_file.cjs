// Encrypts standard input as NIP-17 clients do, and prints the result with the tags of its file message.
const { createCipheriv, createHash, randomBytes } = require("node:crypto");

const plain = require("node:fs").readFileSync(0);
const [key, nonce] = [randomBytes(32), randomBytes(16)];
const cipher = createCipheriv("aes-256-gcm", key, nonce);
const served = Buffer.concat([cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
const hash = (data) => createHash("sha256").update(data).digest("hex");
const tags = {
  "encryption-algorithm": "aes-gcm",
  "decryption-key": key.toString("hex"),
  "decryption-nonce": nonce.toString("hex"),
  x: hash(served),
  ox: hash(plain),
};
process.stdout.write(JSON.stringify({ served: served.toString("base64"), tags }));

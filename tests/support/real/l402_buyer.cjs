// Buys with Alby's fetch402, paying from an LNbits wallet. Prints JSON.
const { fetch402 } = require("@getalby/lightning-tools");

async function main({ url, inputs, lnbits, key }) {
  const json = { "content-type": "application/json" };
  async function payInvoice({ invoice }) {
    const body = JSON.stringify({ out: true, bolt11: invoice });
    const paid = await fetch(`${lnbits}/api/v1/payments`, { method: "POST", headers: { ...json, "x-api-key": key }, body });
    return paid.json();
  }
  const request = { method: "POST", headers: json, body: JSON.stringify(inputs) };
  const response = await fetch402(url, request, { wallet: { payInvoice } });
  console.log(JSON.stringify({ status: response.status, body: await response.json() }));
}

main(JSON.parse(process.argv[2]));

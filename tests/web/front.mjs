// What stands in front of a deployed console: a real OpenID provider, and TLS proxies for both.
// It prints the two proxies' addresses, reads those of two replicas, and prints "ready".

import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [packages, pemFile] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(createRequire(`${packages}/`).resolve("oidc-provider")));

async function portOf(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function proxy(upstreamOf) {
  const pem = readFileSync(pemFile);
  const server = https.createServer({ key: pem, cert: pem }, (request, response) => {
    const headers = { ...request.headers, "x-forwarded-proto": "https" };
    const onward = http.request(upstreamOf(request) + request.url, { method: request.method, headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward).on("error", () => response.destroy());
  });
  return portOf(server);
}

// One replica draws every page and begins each sign-in. The other takes every form, and ends it.
let replicas, provider;
const isForSecond = ({ method, url }) => method === "POST" || url.includes("/oidc/back");
const console_ = `https://127.0.0.1:${await proxy((request) => replicas[Number(isForSecond(request))])}`;
const issuer = `https://localhost:${await proxy(() => provider)}`;

// As the standard has it, the ID token holds only `sub`, and UserInfo gives the rest.
const oidc = new Provider(issuer, {
  clients: [{ client_id: "remit", client_secret: "secret", redirect_uris: [`${console_}/console/sign-in/oidc/back`] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  cookies: { keys: ["only-for-tests"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.org`, email_verified: true, groups: [sub] }),
  }),
});
oidc.proxy = true;
provider = `http://127.0.0.1:${await portOf(http.createServer(oidc.callback()))}`;

console.log(`addresses ${console_} ${issuer}`);
for await (const line of createInterface({ input: process.stdin })) {
  replicas = line.split(" ");
  console.log("ready");
}
process.exit();

// A registry as the public ones are: HTTPS, with tokens from a service of its own. Its name is reached through a proxy.

import { createPrivateKey, randomUUID, sign, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { connect, type AddressInfo, type Server } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { serveRegistry } from "../../../conformance/images/registry.js";
import { createAuthority, issueCertificate } from "../../../src/pki/certificates.ts";
import { pullSecret, registryProgram } from "../../support/images.ts";
import { textOf, tiny, useStores } from "./store-fixture.ts";

const stores = useStores();
const [registryName, tokensName] = ["registry.test", "tokens.test"];
const login = (password: string) => ({ secrets: [pullSecret("login", registryName, "ann", password)] });
const stops: (() => unknown)[] = [];

async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  stops.push(() => server.close());
  return (server.address() as AddressInfo).port;
}

beforeAll(async () => {
  const authority = await createAuthority("registries");
  const hosts = [registryName, tokensName];
  const pair = await issueCertificate({ commonName: registryName, hosts, usage: "server", issuer: authority });
  const files = Object.fromEntries(
    Object.entries({ authority: authority.cert, ...pair }).map(([name, text]) => {
      writeFileSync(join(stores.root, name), text);
      return [name, join(stores.root, name)];
    }),
  );

  /** Anyone may pull from `public`, and ann from all. */
  const tokens = createServer(pair, ({ url = "", headers }, response) => {
    const [, name] = new URLSearchParams(url.split("?")[1]).get("scope")?.split(":") ?? [];
    const isAnn = headers.authorization === `Basic ${btoa("ann:right-password")}`;
    if (headers.authorization && !isAnn) return response.writeHead(401).end();
    const access = isAnn || name === "public" ? [{ type: "repository", name, actions: ["pull"] }] : [];
    const signed = [
      { alg: "ES256", typ: "JWT", x5c: [new X509Certificate(pair.cert).raw.toString("base64")] },
      { iss: tokensName, aud: registryName, exp: 2 ** 31, jti: randomUUID(), access },
    ].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
    const key = { key: createPrivateKey(pair.key), dsaEncoding: "ieee-p1363" } as const;
    const token = [...signed, sign("sha256", Buffer.from(signed.join(".")), key).toString("base64url")].join(".");
    return response.end(JSON.stringify({ token }));
  });
  const token = { realm: `https://${tokensName}/`, service: registryName, issuer: tokensName };
  const registry = await serveRegistry(await registryProgram(), {
    address: "127.0.0.1:0",
    storage: stores.registry.storage,
    tls: { certificate: files.cert, key: files.key },
    token: { ...token, rootcertbundle: files.authority },
  });
  stops.push(registry.stop);
  const ports = {
    [`${registryName}:443`]: Number(registry.host.split(":")[1]),
    [`${tokensName}:443`]: await listen(tokens),
  };
  const proxy = createProxy().on("connect", ({ url = "" }, client) => {
    const server = connect(ports[url], "127.0.0.1").on("error", () => client.destroy());
    client.on("error", () => server.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(server).pipe(client);
  });
  for (const name of ["NO_PROXY", "no_proxy", "https_proxy", "http_proxy"]) vi.stubEnv(name, undefined);
  const proxyPort = await listen(proxy);
  for (const name of ["HTTPS_PROXY", "HTTP_PROXY"]) vi.stubEnv(name, `http://127.0.0.1:${proxyPort}`);
  await Promise.all(["public", "private"].map((name) => stores.registry.push(`${name}:1`, tiny(name))));
});

afterAll(async () => {
  vi.unstubAllEnvs();
  for (const stop of stops) await stop();
});

test("a registry whose certificate nobody vouches for is refused", async () => {
  const { message } = await stores.open().blocked("pod", `${registryName}/public:1`);
  expect(message).toContain("certificate signed by unknown authority");
});

test("a token service gives a public image to anyone, and a private one to its login", async () => {
  vi.stubEnv("SSL_CERT_FILE", join(stores.root, "authority"));
  const { image, blocked } = stores.open();
  expect(textOf(await image("anyone", `${registryName}/public:1`))).toBe("public");
  const reference = `${registryName}/private:1`;
  expect((await blocked("none", reference)).message).toMatch(/denied|unauthorized/);
  expect((await blocked("wrong", reference, login("wrong-password"))).message).toContain("invalid username/password");
  expect(textOf(await image("ann", reference, login("right-password")))).toBe("private");
});

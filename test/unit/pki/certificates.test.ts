import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { connect, createServer } from "node:tls";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority, issueCertificate, isUsable } from "../../../src/pki/certificates.ts";

const issuer = await createAuthority("test");

test("a server and a client of one authority accept each other", async () => {
  const serverPair = await issueCertificate({ commonName: "s", hosts: ["127.0.0.1"], usage: "server", issuer });
  const clientPair = await issueCertificate({ commonName: "c", organizations: ["a", "b"], usage: "client", issuer });
  const server = createServer({ ...serverPair, ca: issuer.cert, requestCert: true }, (socket) =>
    socket.end(JSON.stringify(socket.getPeerCertificate().subject)),
  );
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const [seen] = await once(connect({ host: "127.0.0.1", port, ca: issuer.cert, ...clientPair }), "data");
  expect(JSON.parse(seen)).toEqual({ CN: "c", O: ["a", "b"] });
});

test("without an issuer a certificate signs itself, for just its hosts and its usage", async () => {
  const pair = await issueCertificate({ commonName: "x", hosts: ["::1", "node.example"], usage: "server" });
  const cert = new X509Certificate(pair.cert);
  expect(cert.verify(cert.publicKey)).toBe(true);
  expect(cert.ca).toBe(false);
  expect(cert.checkIP("::1")).toBeDefined();
  expect(cert.checkHost("node.example")).toBeDefined();
  expect(cert.checkIP("127.0.0.1")).toBeUndefined();
  expect(cert.keyUsage).toEqual(["1.3.6.1.5.5.7.3.1"]);
});

test("any name is kept as it is, and adds no other field", async () => {
  const names = fc.string({ minLength: 1, unit: fc.constantFrom(...'aO=,+"\\#; é'.split("")) });
  await fc.assert(
    fc.asyncProperty(names, async (commonName) => {
      const { cert } = await issueCertificate({ commonName, usage: "client", issuer });
      expect({ ...new X509Certificate(cert).toLegacyObject().subject }).toEqual({ CN: commonName });
    }),
    { numRuns: 25 },
  );
});

test("a stored pair is usable only if it is whole, of this issuer, and valid for long enough", async () => {
  const pair = await issueCertificate({ commonName: "x", usage: "both", days: 10, issuer });
  const now = Date.now();
  expect(isUsable(pair, { now, days: 9, issuer })).toBe(true);
  expect(isUsable(pair, { now, days: 11, issuer })).toBe(false);
  expect(isUsable(pair, { now: now - 86_400_000, days: 0 })).toBe(false);
  expect(isUsable(pair, { now, days: 0, issuer: await createAuthority("test") })).toBe(false);
  expect(isUsable({ ...pair, key: issuer.key }, { now, days: 0 })).toBe(false);
  expect(isUsable({ ...pair, cert: pair.cert.slice(0, 100) }, { now, days: 0 })).toBe(false);
});

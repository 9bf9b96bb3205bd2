import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { parseDestination, permittedAddress } from "../../../src/controllers/collaset/rule-webhook/destinations.ts";
import { exchange } from "../../../src/controllers/collaset/rule-webhook/exchange.ts";
import { fieldOf, parseWebhook, resourceOf } from "../../../src/controllers/collaset/rule-webhook/question.ts";
import { issueCertificate } from "../../../src/pki/certificates.ts";

const { signal } = new AbortController();
const loopback = [parseDestination("127.0.0.1")];

async function portOf(listener: RequestListener, certificate?: object) {
  const server = certificate ? createTlsServer(certificate, listener) : createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

test("an address is permitted only within a listed network, however the URL spells it", async () => {
  const listed = ["127.8.0.0/16", "https://127.9.0.1:8443"].map(parseDestination);
  const byte = fc.nat(255);
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 7, max: 9 }), byte, byte, fc.nat(2), async (b, c, d, form) => {
      const number = 127 * 2 ** 24 + b * 65_536 + c * 256 + d;
      const host = [`127.${b}.${c}.${d}`, `${number}`, `0x${number.toString(16)}`][form];
      const found = await permittedAddress(new URL(`http://${host}:8443/`), listed).catch(({ name }) => name);
      expect(found).toBe(b === 8 ? `127.8.${c}.${d}` : "ForbiddenDestination");
    }),
  );
  expect(await permittedAddress(new URL("https://127.9.0.1:8443/any"), listed)).toBeUndefined();
  await expect(permittedAddress(new URL("http://localhost/"), listed)).rejects.toThrow("may not call");
  await expect(permittedAddress(new URL("http://127.8.0.1/"), [])).rejects.toThrow("collaSet.ruleWebhooks");
});

test.each(["checks.example", "https://checks.example/path", "https://*.example", "ftp://a", "10.0.0.0/33"])(
  "%s is no destination",
  (text) => expect(() => parseDestination(text)).toThrow("must be an origin"),
);

test("a call follows no redirect, shows no error's body, and reads at most 1 MiB", async () => {
  const paths: unknown[] = [];
  const port = await portOf(({ url }, response) => {
    paths.push(url);
    if (url === "/large") response.end(" ".repeat(2 ** 20 + 1));
    else response.writeHead(307, { location: "/next" }).end("private");
  });
  const call = (path: string) => exchange({ url: `http://localhost:${port}${path}` }, {}, loopback, signal);
  await expect(call("/moved")).rejects.toThrow(/^it answered with the status 307$/);
  await expect(call("/large")).rejects.toThrow("1 MiB");
  expect(paths).toEqual(["/moved", "/large"]);
});

test("a call over TLS trusts the rule's caBundle, for the URL's host alone", async () => {
  const certificate = await issueCertificate({ commonName: "hook", hosts: ["localhost"], usage: "server" });
  const port = await portOf((_, response) => response.end("[1]"), certificate);
  const call = (host: string, caBundle?: string) =>
    exchange({ url: `https://${host}:${port}`, caBundle }, undefined, loopback, signal);
  expect(await call("localhost", btoa(certificate.cert))).toEqual([1]);
  await expect(call("localhost")).rejects.toThrow("certificate");
  await expect(call("127.0.0.1", btoa(certificate.cert))).rejects.toThrow("does not match");
});

test("any webhook is either understood or named as malformed, and any field path gives text", () => {
  const pod = { metadata: { name: "p", labels: { a: "b" } }, spec: { containers: [{ name: "c" }] } } as never;
  const paths = fc.array(fc.constantFrom("metadata", "spec", "containers[0]", "labels['a']", "__proto__", "name", ""));
  fc.assert(
    fc.property(fc.jsonValue(), paths, (url, path) => {
      expect(parseWebhook({ webhook: { clientConfig: { url } } })).toBe("webhook.clientConfig.url as it is written");
      expect(fieldOf(pod, path.join("."))).toBeTypeOf("string");
    }),
  );
  expect(["metadata.labels['a']", "spec.containers", "status.podIP"].map((path) => fieldOf(pod, path))).toEqual([
    "b",
    '[{"name":"c"}]',
    "",
  ]);
});

test("a pod's parameters have a limit in all", () => {
  const pod = { metadata: { name: "p" }, spec: { note: "x".repeat(30_000) } };
  const ask = (count: number) => {
    const parameters = Array.from({ length: count }, (_, key) => ({
      key: `${key}`,
      valueFrom: { fieldRef: { fieldPath: "spec" } },
    }));
    return resourceOf({ pod, webhook: { parameters } } as never);
  };
  expect(ask(2)).toHaveProperty("parameters.1", JSON.stringify(pod.spec));
  expect(() => ask(3)).toThrow("exceed 64 KiB");
});

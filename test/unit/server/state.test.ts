import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { Ports } from "../../../src/kubelet/server/ports.ts";
import { selfSignedCertificate } from "../../../src/kubelet/server/serving-certificate.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";

let stateDir: string;
beforeEach(() => {
  stateDir = mkdtempSync(join(tmpdir(), "farlet-server-"));
  return () => rmSync(stateDir, { recursive: true });
});

describe("ports", () => {
  // Below the ephemeral range, and apart from that of every other test.
  const first = 9300;

  function open(size: number) {
    const range = { first, last: first + size - 1 };
    const ports = new Ports({ stateDir, range, host: "127.0.0.1", log: silentLogger });
    onTestFinished(() => ports.close());
    return { close: () => ports.close(), listen: (name: string) => ports.listen(name, (socket) => socket.destroy()) };
  }

  async function take(port: number) {
    const server = createServer().listen(port, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
  }

  test("differ for each node, and are the same after a restart in another order", async () => {
    const names = ["constructor", ...Array.from({ length: 200 }, (_, index) => `n${index}`)];
    const listen = (ports: ReturnType<typeof open>, order: string[]) =>
      Promise.all(order.map(async (name) => [name, (await ports.listen(name)).port] as const));
    const before = open(300);
    const given = new Map(await listen(before, names));
    expect(new Set(given.values()).size).toBe(names.length);
    before.close();
    const after = new Map(await listen(open(300), ["new", ...names.toReversed()]));
    after.delete("new");
    expect(after).toEqual(given);
  });

  test("are saved without a close", async () => {
    const { port } = await open(5).listen("a");
    const path = join(stateDir, "kubelet-ports.json");
    await expect.poll(() => existsSync(path), { timeout: 30_000 }).toBe(true);
    expect(JSON.parse(readFileSync(path, "utf8"))).toEqual({ version: 1, ports: { a: port } });
  });

  test("pass over those of other programs, even a remembered one", async () => {
    const before = open(3);
    await before.listen("a");
    before.close();
    await take(first);
    await take(first + 1);
    expect((await open(3).listen("a")).port).toBe(first + 2);
  });

  test("run out with a clear error, and come back from nodes that have left", async () => {
    const ports = open(2);
    const a = await ports.listen("a");
    await ports.listen("b");
    await expect(ports.listen("c")).rejects.toThrow(
      /no kubelet port is left for node c: all of 9300-9301 .*kubelet\.ports/,
    );
    a.close();
    expect((await ports.listen("c")).port).toBe(a.port);
    expect(a.close()).toBe(false);
    await expect(ports.listen("c")).rejects.toThrow("has a kubelet port already");
  });

  test("are not opened once farlet is stopping", async () => {
    const ports = open(1);
    const listening = ports.listen("a");
    ports.close();
    await expect(listening).rejects.toThrow("farlet is stopping");
    await expect(ports.listen("b")).rejects.toThrow("farlet is stopping");
    await take(first);
  });

  test("are not read from a file of another version", () => {
    writeFileSync(join(stateDir, "kubelet-ports.json"), '{"version":2}');
    expect(() => open(1)).toThrow("format version 2");
  });
});

test("the self-signed certificate is kept until the address changes or its end is near", async () => {
  const made = await selfSignedCertificate(stateDir, "127.0.0.1")();
  expect(statSync(join(stateDir, "kubelet-certificate.json")).mode & 0o777).toBe(0o600);
  expect(await selfSignedCertificate(stateDir, "127.0.0.1")()).toEqual(made);

  let days = 0;
  const source = selfSignedCertificate(stateDir, "localhost", () => Date.now() + days * 86_400_000);
  const moved = await source();
  expect(new X509Certificate(moved.cert).subjectAltName).toBe("DNS:localhost");
  days = 330;
  expect(await source()).toEqual(moved);
  days = 340;
  expect(await source()).not.toEqual(moved);
});

import { once } from "node:events";
import { statSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { expect, test, type TestContext } from "vitest";
import { certificateSigningRequests as requests } from "../../../src/kube/api/resources.ts";
import { issueCertificate } from "../../../src/pki/certificates.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, temporaryDir } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { openChannels } from "../../support/kubelet-port.ts";
import { admin, client, execProcess, listen, startServer } from "./fixture.ts";

const pod = { metadata: { namespace: "n", name: "p", uid: "u" }, spec: { containers: [{ name: "c" }] } };

/** A kubelet port whose clock stands still until the test moves it. */
async function start({ onTestFinished }: TestContext, stateDir = temporaryDir(), address = "127.0.0.1") {
  const lines: string[] = [];
  const record = (fields: object, text: string) => void lines.push(`${text} ${JSON.stringify(fields)}`);
  const clock = { ms: Date.now(), looks: 0 };
  const server = await startServer({
    stateDir,
    address,
    log: { ...silentLogger, info: record, warn: record },
    config: { serverTLSBootstrap: true, listenAddress: "127.0.0.1" },
    reloadIntervalMs: 50,
    now: () => (clock.looks++, clock.ms),
  });
  onTestFinished(() => server.close());
  const { port } = await listen(server, { exec: execProcess }, [pod]);
  const asked = () => lines.flatMap((line) => /kubectl certificate approve (\S+)/.exec(line)?.[1] ?? []);

  async function served() {
    const socket = connect({ host: "127.0.0.1", port, ca: cluster.authority.cert, rejectUnauthorized: false });
    await once(socket, "secureConnect");
    const result = { trusted: socket.authorized, certificate: socket.getPeerX509Certificate()! };
    socket.destroy();
    return result;
  }

  /** The name of the request that the log gives as the nth. */
  async function request(n: number) {
    await eventually(asked).toHaveLength(n);
    return asked()[n - 1]!;
  }

  async function approve(n: number) {
    const before = (await served()).certificate.fingerprint256;
    await cluster.kubectl(["certificate", "approve", await request(n)]);
    await eventually(async () => (await served()).certificate.fingerprint256).not.toBe(before);
    return served();
  }

  /** Waits until farlet has looked at the clock many times, and so has had every chance to act. */
  async function idle() {
    const target = clock.looks + 12;
    await eventually(() => clock.looks).toBeGreaterThan(target);
  }

  return { server, stateDir, port, lines, clock, asked, request, approve, served, idle };
}

test.concurrent("a request waits for approval, across a restart, and its certificate is kept", async (context) => {
  const first = await start(context);
  const name = await first.request(1);
  await first.idle();
  expect(first.lines).toHaveLength(1);
  expect(await first.served()).toMatchObject({ trusted: false, certificate: { subject: "CN=farlet" } });
  expect((await client.get(requests, { name })).status).toEqual({});
  await first.server.close();

  const second = await start(context, first.stateDir);
  expect(await second.request(1)).toBe(name);
  const { trusted, certificate } = await second.approve(1);
  expect([trusted, certificate.subjectAltName]).toEqual([true, "IP Address:127.0.0.1"]);
  expect(statSync(join(first.stateDir, "kubelet-signed-certificate.json")).mode & 0o777).toBe(0o600);
  await second.server.close();

  const third = await start(context, first.stateDir);
  expect((await third.served()).certificate.fingerprint256).toBe(certificate.fingerprint256);
  await third.idle();
  expect(third.lines).toEqual([]);
});

test.concurrent("a changed address makes a new request, whether the last is open or granted", async (context) => {
  const first = await start(context);
  const name = await first.request(1);
  await first.server.close();

  const second = await start(context, first.stateDir, "::1");
  expect(await second.request(1)).not.toBe(name);
  expect((await second.approve(1)).certificate.checkIP("::1")).toBe("::1");
  await second.server.close();

  const third = await start(context, first.stateDir);
  expect((await third.served()).certificate.subject).toBe("CN=farlet");
  expect((await third.approve(1)).trusted).toBe(true);
});

test.concurrent("a request that comes to nothing is made again, after a wait that grows", async (context) => {
  const farlet = await start(context);
  const setStatus = (name: string, status: object) =>
    client.patch(requests, { name }, { status }, { type: "merge", subresource: "status" });
  const { cert } = await issueCertificate({ commonName: "other", usage: "server", issuer: cluster.authority });
  const failed = { type: "Failed", status: "True", message: "out of ink" };
  const mishaps = {
    "it was denied": (name: string) => cluster.kubectl(["certificate", "deny", name]),
    "it was deleted": (name: string) => client.delete(requests, { name }),
    "its signer failed: out of ink": (name: string) => setStatus(name, { conditions: [failed] }),
    "the key is not the certificate's": async (name: string) => {
      await setStatus(name, { certificate: Buffer.from(cert).toString("base64") });
      await cluster.kubectl(["certificate", "approve", name]);
    },
  };
  for (const [index, [reason, cause]] of Object.entries(mishaps).entries()) {
    await cause(await farlet.request(index + 1));
    await eventually(() => farlet.lines.at(-1)).toContain(reason);
    const halfWaitMs = 5000 * 2 ** index;
    farlet.clock.ms += halfWaitMs - 1;
    await farlet.idle();
    expect(farlet.asked()).toHaveLength(index + 1);
    farlet.clock.ms += halfWaitMs + 1;
  }
  expect((await farlet.approve(5)).trusted).toBe(true);
  expect(new Set(farlet.asked()).size).toBe(5);
});

test.concurrent("a certificate is renewed at 70 to 90% of its life, under a running exec", async (context) => {
  const farlet = await start(context);
  const { certificate } = await farlet.approve(1);
  const [from, to] = [Date.parse(certificate.validFrom), Date.parse(certificate.validTo)];
  const url = `wss://127.0.0.1:${farlet.port}/exec/n/p/c?command=cat&input=1&output=1`;
  const cat = await openChannels(url, undefined, admin);

  farlet.clock.ms = from + 0.699 * (to - from);
  await farlet.idle();
  expect(farlet.asked()).toHaveLength(1);
  farlet.clock.ms = from + 0.9 * (to - from);
  await farlet.request(2);
  expect((await farlet.served()).certificate.fingerprint256).toBe(certificate.fingerprint256);
  const renewed = await farlet.approve(2);
  expect([renewed.trusted, renewed.certificate.publicKey.equals(certificate.publicKey)]).toEqual([true, false]);
  cat.send(0, "still here");
  await eventually(() => cat.read(1).toString()).toBe("still here");

  // By farlet's clock the new one is due at once, which must not become a flood of requests.
  await farlet.idle();
  expect(farlet.asked()).toHaveLength(2);
  farlet.clock.ms = Date.parse(renewed.certificate.validTo);
  await farlet.request(3);
  expect(farlet.lines.filter((line) => line.includes("has expired"))).toHaveLength(1);
});

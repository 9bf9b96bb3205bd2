// Pods come and go at a Slurm site and on a plain host, while the links to both and their far sides fail.

import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sleep } from "../../src/async/time.ts";
import { cluster, temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { missingForFarHost } from "../support/far-host.ts";
import { FarletProcess } from "../support/farlet.ts";
import { startRegistry } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { clientOf } from "../support/pods.ts";
import { processesNaming } from "../support/processes.ts";
import { killOn, siteHome, sshKeysFor, startSshHost, startSshSite } from "../support/ssh-site.ts";
import { Churn } from "./churn.ts";
import { minutes, randomFor, seed } from "./run.ts";
import { kept, secretValue, type World } from "./world.ts";

/** Longer than a connection's lease, so that its bytes come after another has taken over. */
const longStallMs = 26_000;

test("no job is submitted twice, and no pod runs twice, is lost or loses its exit code", async (context) => {
  needs(context, missingForFarHost());
  const stop = (part: { stop(): unknown }) => part.stop();
  const [ofSite, ofHost, shared] = [temporaryDir(), temporaryDir(), temporaryDir()];
  const site = await kept(startSshSite(ofSite, { settings: ["MinJobAge=86400"] }), stop);
  const plain = await kept(startSshHost(ofHost), stop);
  const registry = await kept(startRegistry(), stop);
  const common = { workDir: `${siteHome}/work`, hostPaths: [shared] };
  const providers = [
    { type: "slurm", node: "hpc", ...sshKeysFor(ofSite), ...common, partitions: ["main"], pollInterval: "1s" },
    { type: "local", node: "containers", ...sshKeysFor(ofHost), ...common, capacity: { cpu: "64" } },
    { type: "simulated", node: "sim" },
  ];
  const farlet = await kept(new FarletProcess(cluster, { providers, controllers: { collaSet: {} } }), (made) =>
    made.dispose(),
  );
  const client = await kept(clientOf(cluster), (made) => made.close());
  const [namespace, { reference: image }] = await Promise.all([
    cluster.createNamespace("churn"),
    registry.push("busybox:1"),
  ]);
  await cluster.kubectl(["-n", namespace, "create", "secret", "generic", "s", `--from-literal=SECRET=${secretValue}`]);
  await farlet.start();

  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  const nodes = ["hpc-main", "containers"];
  const churn = new Churn({ client, namespace, image, shared, nodes, base: { node: "" } } as World, watching.signal);
  chmodSync(shared, 0o777);
  chmodSync(join(shared, "ledger"), 0o666);
  await churn.start(randomFor);

  const [relays, logins] = [
    [site.relay, plain.relay],
    [site.login, site.login2],
  ];
  const random = randomFor("ssh");
  async function often(fault: () => unknown) {
    for (let count = 0; count < 4; count++) await sleep(4000 * random()).then(fault);
  }
  async function stall(ms: number) {
    for (const relay of relays) relay.stall();
    await sleep(ms);
    for (const relay of relays) relay.resume();
  }
  const faults: Record<string, () => Promise<unknown>> = {
    cuts: () => often(() => relays.map((relay) => relay.cut())),
    // These fall between a call and its answer.
    "cuts within a call": () =>
      often(() => relays.map((relay) => (relay.cutAtBytes = relay.sentBytes + 20_000 * random()))),
    "short stalls": () => often(() => stall(3000 * random())),
    "a long stall": () => stall(longStallMs),
    "killed site processes": () =>
      often(() => [...logins, plain.host].map((host) => killOn(host, /\/site-\w+\.cjs\0[^\0]*\.json/))),
    // A plain host's pods are the user's processes too, and would rightly end.
    "a reaper": () =>
      often(() => [...logins.map((host) => killOn(host)), killOn(plain.host, /^sshd|\/(link|site|hub)-\w+\.cjs/)]),
    async "another login host after a stall"() {
      site.relay.to = { host: logins.find(({ address }) => address !== site.relay.to.host)!.address, port: 22 };
      await stall(longStallMs);
    },
    async "farlet killed during a stall"() {
      for (const relay of relays) relay.stall();
      await farlet.kill();
      await farlet.start();
      for (const relay of relays) relay.resume();
    },
  };

  const began = performance.now();
  let count = 0;
  do {
    for (const [, name] of Object.keys(faults)
      .map((one) => [random(), one] as const)
      .sort(([a], [b]) => a - b)) {
      if (churn.violations.length > 0) break;
      await faults[name]();
      const healedAt = performance.now();
      await churn.converge();
      expect(farlet.child!.exitCode, `farlet ended: ${farlet.log.slice(-3000)}`).toBeNull();
      console.log(`${++count}: ${name}, converged in ${((performance.now() - healedAt) / 1000).toFixed(1)} s`);
    }
  } while (performance.now() - began < minutes * 60_000 && churn.violations.length === 0);
  await churn.settle();
  await churn.end();
  const jobs = (await site.run("squeue", "-h", "-t", "all", "-o", "%j")).trim().split("\n");
  console.log(
    `seed ${seed}: ${count} faults, ${site.relay.connections} logins, ${churn.pods} pods, ${jobs.length} jobs`,
  );
  expect(churn.violations, farlet.log.slice(-20_000)).toEqual([]);
  expect(
    jobs.filter((name, index) => jobs.indexOf(name) !== index),
    "submitted twice",
  ).toEqual([]);
  expect(farlet.log).not.toContain(secretValue);
  const left = (host: typeof site.login, folders: string) =>
    host.exec("sh", "-c", `cd ${siteHome}/work; ls -d ${folders} 2>/dev/null || true`);
  await eventually(() => left(site.login, "*/pods/*/* */started/*") + left(plain.host, "*/pods/*")).toBe("");
  await eventually(() => site.run("squeue", "-h")).toBe("");
  await eventually(() => processesNaming(shared)).toEqual([]);
});

// A real kubelet with the gateway, and a Slurm site that it cannot reach. Their pods' traffic passes the SSH link.

import { expect, test } from "vitest";
import { manifestsOf, temporaryDir } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { applyManifests, FarletProcess } from "../support/farlet.ts";
import { pushGatewayImage } from "../support/gateway-image.ts";
import { startRegistry, withLibraries } from "../support/images.ts";
import { needs } from "../support/interop.ts";
import { startKubeletCluster } from "../support/kubelet-cluster.ts";
import { missingForKubelet } from "../support/kubelet.ts";
import { webServer, webService } from "../support/pod-network.ts";
import { shell, workspace } from "../support/pods.ts";
import { siteHome, sshKeysFor, startSshSite } from "../support/ssh-site.ts";

const nodes = { real: "kubelet-a", job: "hpc-main" };

test("a real pod and a job beyond SSH call each other's Services, also after a cut and a restart", async (context) => {
  needs(context, missingForKubelet());
  const afterwards = (end: () => unknown) =>
    context.onTestFinished(async () => {
      await end();
    }, 120_000);
  const registry = await startRegistry();
  afterwards(registry.stop);
  const cluster = await startKubeletCluster(registry, [nodes.real]);
  afterwards(() => cluster.stop());
  const near = temporaryDir();
  const site = await startSshSite(near);
  afterwards(site.stop);
  await applyManifests(cluster, "--gateway", "--image", await pushGatewayImage(registry));
  const entry = {
    type: "slurm",
    node: "hpc",
    ...sshKeysFor(near),
    workDir: `${siteHome}/farlet`,
    partitions: ["main"],
  };
  const farlet = new FarletProcess(cluster, { providers: [entry] });
  afterwards(() => farlet.dispose());
  context.onTestFailed(() => console.error(farlet.log.slice(-4000)));
  const [pods] = await Promise.all([workspace(cluster, nodes.real), farlet.start()]);
  afterwards(() => pods.kubectl(["delete", "pods", "--all", "--grace-period=1", "--timeout=60s"]).finally(pods.close));

  const { reference: image } = await registry.push("curl:1", { files: withLibraries("/bin/curl", "/usr/bin/curl") });
  const server = webServer({ pods, registry, image, shell: (script, more) => shell(script, { image, ...more }) });
  const ip: Record<string, string> = {};
  for (const [name, node] of Object.entries(nodes)) {
    const spec = { nodeSelector: { "kubernetes.io/hostname": node }, containers: [server] };
    const input = `${manifestsOf([pods.manifest(name, spec, { labels: { app: name } })])}\n${webService(name, { app: name })}`;
    await pods.kubectl(["create", "-f", "-"], { input });
    ip[name] = (await pods.ready(name)).status!.podIP!;
  }
  const run = async (pod: string, script: string) =>
    (await pods.tryKubectl(["exec", pod, "--", "sh", "-c", script])).stdout.trim();
  async function callEachOther() {
    await eventually(() => pods.kubectl(["get", "node", nodes.job, "-o", "json"])).toContain("GatewaysConnected");
    for (const [from, to] of [
      ["real", "job"],
      ["job", "real"],
    ])
      await eventually(() => run(from, `curl -s -m 2 http://${to}:8080/cgi-bin/who`)).toBe(`${to} ${ip[from]}`);
  }

  await callEachOther();
  await run("real", "head -c 5000000 /dev/zero >/www/big");
  const before = site.relay.sentBytes;
  expect(await run("job", "curl -s -m 120 http://real:8080/big | wc -c")).toBe("5000000");
  expect(site.relay.sentBytes - before).toBeGreaterThan(5_000_000);
  expect(site.relay.connections).toBe(1);
  site.relay.cut();
  await callEachOther();
  await farlet.kill();
  await farlet.start();
  await callEachOther();
});

import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { endPods } from "../../src/dev/end-pods.ts";
import { removeTree } from "../../src/host/remove-tree.ts";
import { start } from "../../src/index.ts";
import { silentLogger } from "../../src/telemetry/log.ts";
import { Account } from "../support/account.ts";
import { between } from "../support/between.ts";
import { manifestsOf, ownCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { apptainerPath, startRegistry } from "../support/images.ts";
import { missingProgram, needs } from "../support/interop.ts";
import { buildMetricsServer, startMetricsServer } from "../support/metrics-server.ts";
import { measuredPods } from "../support/node-stats.ts";
import { peer } from "../support/peering.ts";
import { running } from "../support/remote-node.ts";

test("metrics-server checks a certificate that farlet requested, and feeds kubectl top and a cluster node", async (context) => {
  needs(context, missingProgram("go"));
  // These run in reverse order.
  const { onTestFinished } = context;
  const dir = mkdtempSync(join(tmpdir(), "farlet-"));
  onTestFinished(() => removeTree(dir), 60_000);
  const program = await buildMetricsServer(context);

  const authority = join(dir, "cluster", "control-plane", "pki", "ca.crt");
  const flags = { apiServer: [`--kubelet-certificate-authority=${authority}`] };
  const plane = await ownCluster({ dir: join(dir, "cluster"), flags });
  onTestFinished(() => plane.stop(), 60_000);
  const env = { ...process.env, KUBECONFIG: plane.kubeconfig, KUBECACHEDIR: join(dir, "kubectl"), KUBERC: "off" };
  const kubectl = async (...args: string[]) =>
    (await promisify(execFile)(plane.kubectlPath, args, { env })).stdout.trim();
  const apply = (items: object[]) => plane.kubectl(["apply", "-f", "-"], { input: manifestsOf(items) });

  const registry = await startRegistry();
  onTestFinished(() => registry.stop(), 60_000);
  const { reference: image } = await registry.push("busybox:1");
  const stateDir = join(dir, "state");
  const config = {
    stateDir,
    kubelet: { address: "127.0.0.1", serverTLSBootstrap: true },
    providers: [{ type: "local", node: "here", runtime: "apptainer", apptainer: await apptainerPath(), taints: [] }],
  };
  const own = new Account(plane);
  await own.grant(config, dir);
  const farlet = start({ ...config, kubeconfig: own.kubeconfig }, { log: silentLogger });
  onTestFinished(() => farlet.stop().then(() => endPods(stateDir)), 60_000);
  await farlet.ready;

  await eventually(() => kubectl("get", "serviceaccounts", "-o", "name")).toContain("default");
  const scripts = {
    burns: "echo burning; while :; do :; done",
    holds: "dd if=/dev/zero bs=48M count=1 | sleep 1000",
    idles: "exec sleep 1000",
  };
  const containers = Object.entries(scripts).map(([name, script]) => ({ name, image, command: ["sh", "-c", script] }));
  await apply([{ apiVersion: "v1", kind: "Pod", metadata: { name: "three" }, spec: { containers } }]);
  await kubectl("wait", "--for=condition=Ready", "pod/three", "--timeout=120s");
  onTestFinished(async () => {
    await kubectl("delete", "pod/three", "--grace-period=1", "--timeout=50s");
  }, 60_000);

  const logs = () => kubectl("logs", "three", "-c", "burns");
  await expect(logs()).rejects.toThrow(/x509: certificate signed by unknown authority/);
  await eventually(() => kubectl("get", "csr", "-o", "name")).toContain("/farlet-");
  await kubectl("certificate", "approve", await kubectl("get", "csr", "-o", "name"));
  await eventually(logs).toBe("burning");

  // Two homes send a pod here. The second asks the node first, in vain: the API server will not proxy to loopback.
  const sent = await Promise.all(
    [{}, { nodeStats: true }].map(async (options) => {
      const west = await peer(plane, options);
      onTestFinished(west.stop, 60_000);
      await running(west, "sent", { containers: containers.slice(0, 2), terminationGracePeriodSeconds: 1 });
      onTestFinished(async () => {
        await west.pods.kubectl(["delete", "pod/sent", "--timeout=50s"]);
      }, 60_000);
      return west;
    }),
  );

  await startMetricsServer(context, program, plane, `--kubelet-certificate-authority=${authority}`);

  /** The numbers of each row, by the name that stands before them. */
  async function top(...what: string[]) {
    const rows = (await kubectl("top", ...what, "--no-headers")).matchAll(/(\S+) +(\d+)m +(?:\d+% +)?(\d+)Mi/g);
    return Object.fromEntries(
      [...rows].map(([, name, cpu, memory]) => [name, { milliCpu: +cpu!, mebibytes: +memory! }]),
    );
  }
  // What share of a core the loop gets depends on the host's load.
  const oneLoop = between(10, 1100);
  await eventually(() => top("pod", "three", "--containers"), 180_000).toEqual({
    burns: { milliCpu: oneLoop, mebibytes: between(0, 4) },
    holds: { milliCpu: 0, mebibytes: between(48, 52) },
    idles: { milliCpu: 0, mebibytes: between(0, 4) },
  });
  expect(await top("pod")).toEqual({ three: { milliCpu: oneLoop, mebibytes: between(48, 60) } });
  expect(await top("node")).toEqual({
    here: { milliCpu: between(10, Infinity), mebibytes: between(48, totalmem() / 2 ** 20) },
  });

  for (const west of sent) {
    const { name, namespace: home, uid } = (await west.pods.get("sent"))!.metadata;
    expect(await west.there()).not.toBe(home);
    const figures = async () =>
      (await measuredPods(west)).map((pod) => ({
        ...pod.podRef,
        ...Object.fromEntries(pod.containers.map((one) => [one.name, one])),
      }));
    await eventually(figures).toMatchObject([
      {
        name,
        namespace: home,
        uid,
        burns: { cpu: { usageNanoCores: between(1e7, 1.1e9) } },
        holds: { memory: { workingSetBytes: between(48 * 2 ** 20, 52 * 2 ** 20) } },
      },
    ]);
  }
}, 1_800_000);

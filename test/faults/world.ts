// One farlet with every provider and controller, and the real parts behind them.

import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { builtIn } from "../../src/app/built-in.ts";
import { rightsOf } from "../../src/app/rights.ts";
import { loadConfigFile } from "../../src/config/file.ts";
import { networkPolicies } from "../../src/kube/api/resources.ts";
import type { ClusterOptions } from "../../src/providers/cluster/options.ts";
import { remoteRights } from "../../src/providers/cluster/rights.ts";
import { kubeconfigFor } from "../support/account.ts";
import { ownCluster, temporaryDir, uniqueName } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { applyManifests, FarletProcess } from "../support/farlet.ts";
import { apptainerPath, startRegistry } from "../support/images.ts";
import { JavaBase } from "../support/java-base.ts";
import { startMosquitto } from "../support/mosquitto.ts";
import { clientOf } from "../support/pods.ts";
import { ownSlurm, withPreemption } from "../support/slurm.ts";
import { smallDisk } from "../support/small-disk.ts";
import { startGateway } from "./gateway.ts";

export type World = Awaited<ReturnType<typeof makeWorld>>;

/** Every pod but a module has it in a variable. */
export const secretValue = "never-in-a-log";

export async function kept<T>(made: Promise<T> | T, end: (part: T) => unknown) {
  const part = await made;
  onTestFinished(async () => {
    await end(part);
  }, 120_000);
  return part;
}

export async function makeWorld() {
  const stop = (part: { stop(): unknown }) => part.stop();
  const [home, remote, slurm, registry, broker, apptainer] = await Promise.all([
    kept(ownCluster(), stop),
    kept(ownCluster(), stop),
    kept(ownSlurm(withPreemption()), stop),
    kept(startRegistry(), stop),
    kept(startMosquitto(), stop),
    apptainerPath(),
  ]);
  const [dir, shared] = [temporaryDir(), temporaryDir()];
  const gateway = await kept(startGateway(home), (made) => made.close());
  const [client, remoteClient] = await Promise.all(
    [home, remote].map((one) => kept(clientOf(one), (made) => made.close())),
  );
  const roomy = { capacity: { cpu: "64" } };
  const far = new FarletProcess(remote, {
    providers: [{ type: "local", node: "far", runtime: "process", taints: [], ...roomy }],
  });
  await kept(far.start(), () => far.dispose());

  const [tokenFile, kubeconfig] = ["token", "kubeconfig"].map((name) => join(dir, name));
  const [disk, workDisk] = await Promise.all(
    ["disk", "work"].map((name) => kept(smallDisk({ mebibytes: 96, path: join(dir, name) }), (made) => made.unmount())),
  );
  const [stateDir, workDir] = [join(disk.path, "state"), join(workDisk.path, "work")];
  const brief = { evictionPressureTransitionPeriod: "2s" };
  const west = { type: "cluster", node: "west", kubeconfig: "unset" };
  const config = {
    stateDir,
    kubeconfig,
    kubelet: { nodeLeaseDuration: "12s" },
    providers: [
      { type: "local", node: "host", runtime: "process", ...roomy, ...brief },
      { type: "local", node: "containers", apptainer, hostPaths: [shared], ...roomy, ...brief },
      {
        type: "slurm",
        node: "hpc",
        workDir,
        binDir: slurm.binDir,
        apptainer,
        hostPaths: [shared],
        scratchDir: dir,
        partitions: ["main"],
        pollInterval: "1s",
        ...brief,
      },
      west,
      { type: "modules", env: "faults", mqtt: { url: broker.url }, pollInterval: "1s" },
      { type: "simulated", node: "sim" },
    ],
    controllers: { nodeLifecycle: {}, podCIDR: { clusterCIDRs: ["10.244.0.0/16"] }, collaSet: {} },
  };
  const farlet = await kept(new FarletProcess(home, config), (made) => made.dispose(stateDir));
  farlet.flags = ["--log-level", "debug"];
  await Promise.all([applyManifests(home, "-c", farlet.file), applyManifests(remote, "-c", farlet.file, "--remote")]);
  west.kubeconfig = await kubeconfigFor(remote, "farlet-system", "farlet-west");
  farlet.configure(home, config);
  const resolved = await loadConfigFile(farlet.file, builtIn);
  const remoteOptions = resolved.providers.find(({ node }) => node === "west")!.options as ClusterOptions;
  const rights = { farlet: rightsOf(resolved), "farlet-west": remoteRights(remoteOptions) };
  const cluster = {
    server: gateway.url,
    "certificate-authority-data": Buffer.from(home.authority.cert).toString("base64"),
  };
  const entries = {
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster }],
  };
  writeFileSync(
    kubeconfig,
    JSON.stringify({ "current-context": "c", ...entries, users: [{ name: "u", user: { tokenFile } }] }),
  );

  const secrets = [secretValue, Buffer.from(secretValue).toString("base64")];
  /** Gives farlet a new token, and a function that makes the API server refuse that one. */
  async function renewToken() {
    const [anchor, kubectl] = [
      uniqueName("token"),
      (line: string) => home.kubectl(["-n", "farlet-system", ...line.split(" ")]),
    ];
    await kubectl(`create secret generic ${anchor}`);
    const token = (
      await kubectl(`create token farlet --duration=8h --bound-object-kind=Secret --bound-object-name=${anchor}`)
    ).trim();
    secrets.push(token);
    writeFileSync(`${tokenFile}.new`, token);
    renameSync(`${tokenFile}.new`, tokenFile);
    return () => kubectl(`delete secret ${anchor}`);
  }

  const namespace = await home.createNamespace("churn");
  await home.kubectl(["-n", namespace, "create", "secret", "generic", "s", `--from-literal=SECRET=${secretValue}`]);
  // These follow the pods of `west` into the remote cluster, whose own controllers then act on the copies.
  await home.kubectl(["-n", namespace, "create", "service", "clusterip", "none", "--tcp=80"]);
  await home.kubectl(["-n", namespace, "create", "pdb", "none", "--selector=app=none", "--min-available=1"]);
  await client.create(networkPolicies, { metadata: { namespace, name: "closed" }, spec: { podSelector: {} } });
  const [{ reference: image }, revokeToken] = await Promise.all([registry.push("busybox:1"), renewToken()]);
  await farlet.start();
  const base = await kept(new JavaBase({ identity: "base", env: "faults", url: broker.url }).start(), stop);
  const nodes = ["host", "containers", "hpc-main", "west", base.node, "sim"];
  await eventually(() => home.tryKubectl(["wait", "--for=condition=Ready", "node", ...nodes])).toMatchObject({
    code: 0,
  });
  const parts = { home, remote, slurm, broker, gateway, client, remoteClient, farlet, far, base };
  return {
    ...parts,
    disk,
    workDisk,
    stateDir,
    workDir,
    shared,
    namespace,
    image,
    nodes,
    secrets,
    rights,
    renewToken,
    revokeToken,
  };
}

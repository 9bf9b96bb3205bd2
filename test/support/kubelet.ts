// A real kubelet with containerd, for root only, that changes nothing of the host and leaves nothing behind.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import type { Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { readIfExists } from "../../src/host/files.ts";
import type { ControlPlane } from "../../src/testing.ts";
import type { Registry } from "./images.ts";
import { missingProgram, missingRoot } from "./interop.ts";
import { writeKubeletConfig } from "./kubelet-config.ts";
import { findParts } from "./kubelet-parts.ts";
import { relay } from "./kubelet-relay.js";
import { planLink } from "./veth.ts";

type Plane = Pick<ControlPlane, "server" | "authority" | "kubeconfig" | "kubectl">;

/** Where a node that has Services passes its pods' connections on to the API server. */
export const apiPortOnNode = 6443;

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

/** What keeps a real kubelet from running here, for `needs`. */
export function missingForKubelet() {
  return missingRoot() ?? ["apt-get", "unshare", "nsenter", "ip"].map(missingProgram).find(Boolean);
}

/**
 * Resolves when the node is Ready. Of the host's loopback, it reaches the API server and this registry alone. Its own
 * address is the far end of a link, because an API server will not proxy to loopback. `enter` starts a command line
 * that runs on the node. With `podCIDR` it has kube-proxy and CoreDNS beside it: see kubelet-cluster.ts.
 */
export async function startKubelet(plane: Plane, registry: Registry, node = "kubelet", podCIDR?: string) {
  const { env, cniPlugins, iptables } = await findParts(podCIDR !== undefined);
  const sandbox = await registry.push("pause:1", { config: { Cmd: ["sleep", "2147483647"] } });
  const dir = mkdtempSync(join(tmpdir(), "farlet-kubelet-"));
  const socket = (port: number) => join(dir, `${port}.sock`);
  const link = planLink();
  const relays: Server[] = [];
  let endNamespaces = async () => {};
  async function stop() {
    await endNamespaces();
    for (const server of relays) server.close();
    rmSync(dir, { recursive: true, force: true });
    await link.gone();
  }
  const logs = () =>
    ["containerd", "kubelet", "kube-proxy", "coredns"]
      .map((name) => readIfExists(join(dir, `${name}.log`))?.slice(-3000) ?? "")
      .join("\n");
  const kubectl = (...args: string[]) =>
    promisify(execFile)(plane.kubectl, ["--kubeconfig", plane.kubeconfig, ...args]);

  try {
    const outward = [plane.server, `http://${registry.host}`].map((url) => Number(new URL(url).port));
    for (const target of outward) relays.push(await relay(socket(target), target));
    const inner: unknown[][] = outward.map((target) => [target, socket(target)]);

    const services = podCIDR && iptables ? { podCIDR, address: link.address, iptables } : undefined;
    // The node has no address yet when its relay starts.
    if (services) inner.push([{ host: "0.0.0.0", port: apiPortOnNode }, socket(outward[0])]);
    await writeKubeletConfig(dir, plane, { node, sandboxImage: sandbox.reference, cniPlugins, services });
    const status = { addresses: [{ type: "InternalIP", address: link.address }] };
    writeFileSync(
      join(dir, "node.json"),
      JSON.stringify({ apiVersion: "v1", kind: "Node", metadata: { name: node }, spec: { podCIDR }, status }),
    );
    await kubectl("create", "-f", join(dir, "node.json"));

    const command = [dir, process.execPath, beside("kubelet-relay.js"), JSON.stringify(inner)];
    const child = spawn("bash", [beside("kubelet-namespaces.sh"), ...command], {
      env,
      detached: true,
      stdio: ["pipe", "pipe", "inherit"],
    });
    const closed = once(child, "close");
    endNamespaces = async () => {
      child.stdin.destroy();
      await closed;
    };
    const ended = () =>
      closed.then(([code]) => Promise.reject(new Error(`its namespaces ended with exit code ${code}`)));
    await Promise.race([once(createInterface(child.stdout), "line"), ended()]);
    const holder = Number(readFileSync(join(dir, "holder"), "utf8"));
    link.connect(holder);
    await Promise.race([kubectl("wait", `node/${node}`, "--for=condition=Ready", "--timeout=120s"), ended()]);
    const enter = [
      "nsenter",
      `--target=${holder}`,
      "--net",
      "--mount",
      `--pid=/proc/${holder}/ns/pid_for_children`,
      "--",
    ];
    return { node, address: link.address, dir, pid: child.pid as number, holder, enter, logs, stop };
  } catch (error) {
    const said = logs();
    await stop();
    throw new Error(`the kubelet did not start: ${(error as Error).message}\n${said}`, { cause: error });
  }
}

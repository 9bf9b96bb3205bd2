import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";
import { sleep } from "../../src/async/time.ts";
import { startControlPlane, type ControlPlaneOptions } from "../../src/testing.ts";
import type { ClusterAccess } from "./shared-cluster.ts";

export interface KubectlOptions {
  input?: string | Uint8Array;
  env?: NodeJS.ProcessEnv;
  /** Called with the number of bytes of standard output so far. */
  onOutput?: (total: number) => void;
}

export interface KubectlResult {
  /** -1 when a signal ended it. */
  code: number;
  stdout: string;
  stderr: string;
  /** The standard output, undecoded. */
  bytes: Buffer;
}

export type Cluster = ReturnType<typeof clusterAt>;

const hangsAfterMs = 170_000;

export function uniqueName(prefix: string) {
  return `${prefix}-${randomBytes(4).toString("hex")}`;
}

/** No `List`: to check one, kubectl has the server build and send its whole schema, which takes seconds of CPU. */
export function manifestsOf(objects: object[]) {
  return objects.map((object) => JSON.stringify(object)).join("\n");
}

/** A new folder, which is removed after the run. */
export function temporaryDir() {
  return mkdtempSync(join(inject("temporaryRoot"), "t"));
}

/** The control plane that all test files share, so names of nodes and namespaces must be unique. */
export const cluster = clusterAt(inject("sharedCluster"));

/** A private control plane, which the caller stops. It costs 450 MiB and seconds. */
export async function ownCluster(options: ControlPlaneOptions = {}) {
  const plane = await startControlPlane({ ...options, dir: options.dir ?? temporaryDir() });
  return { ...plane, ...clusterAt(plane) };
}

function clusterAt({ dir, kubeconfig, server, authority, kubectl: kubectlPath }: ClusterAccess) {
  const kubectlEnv = {
    ...inject("kubectlEnv"),
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(dir, "kubectl-cache"),
    KUBERC: "off",
  };

  function spawnKubectl(args: string[], { env }: Pick<KubectlOptions, "env"> = {}) {
    // kubectl would give the download of a schema 32 s, and on a busy machine that is no hang yet.
    const patience = args.includes("apply") ? [`--request-timeout=${hangsAfterMs}ms`] : [];
    return spawn(kubectlPath, [...patience, ...args], {
      env: { ...process.env, ...kubectlEnv, ...env },
      timeout: hangsAfterMs,
    });
  }

  function tryKubectl(args: string[], options: KubectlOptions = {}) {
    return new Promise<KubectlResult>((resolve, reject) => {
      const child = spawnKubectl(args, options);
      const out: Buffer[] = [];
      const err: Buffer[] = [];
      let total = 0;
      child.stdout.on("data", (chunk) => {
        out.push(chunk);
        options.onOutput?.((total += chunk.length));
      });
      child.stderr.on("data", (chunk) => err.push(chunk));
      // kubectl may end without reading its input.
      child.stdin.on("error", () => {}).end(options.input);
      child.on("error", reject).on("close", (code) => {
        const bytes = Buffer.concat(out);
        resolve({ code: code ?? -1, stdout: bytes.toString(), stderr: Buffer.concat(err).toString(), bytes });
      });
    });
  }

  async function kubectl(args: string[], options: KubectlOptions = {}) {
    const { code, stdout, stderr } = await tryKubectl(args, options);
    if (code !== 0) throw new Error(`kubectl ${args.join(" ")} exited with ${code}: ${stderr}`);
    return stdout;
  }

  /** The API server refuses pods until the namespace has its default service account. */
  async function createNamespace(prefix: string) {
    const name = uniqueName(prefix);
    await kubectl(["create", "namespace", name]);
    const deadline = Date.now() + 60_000;
    for (;;) {
      const { code, stderr } = await tryKubectl(["get", "--raw", `/api/v1/namespaces/${name}/serviceaccounts/default`]);
      if (code === 0) return name;
      if (Date.now() > deadline) throw new Error(`namespace ${name} got no default service account: ${stderr}`);
      await sleep(100);
    }
  }

  return {
    dir,
    kubeconfig,
    server,
    authority,
    kubectlPath,
    kubectlEnv,
    kubectl,
    tryKubectl,
    spawnKubectl,
    createNamespace,
  };
}

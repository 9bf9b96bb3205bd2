import { cpSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { formatVersion } from "../../host/software.ts";
import type { KeyPair } from "../../pki/certificates.ts";
import { PortTakenError } from "../daemon.ts";
import { requireLinux } from "../platform.ts";
import { findPrograms } from "../programs/find.ts";
import { versionOf } from "../programs/on-host.ts";
import { etcd, kubernetesClient, kubernetesServer } from "../programs/pins.ts";
import type { Progress } from "../progress.ts";
import { describeComponents, type ComponentName } from "./components.ts";
import { writeConfigFiles } from "./config-files.ts";
import { ensureCredentials } from "./credentials.ts";
import { etcdVersionProblem } from "./etcd-version.ts";
import { ClusterFolder } from "./folder.ts";
import { choosePorts } from "./ports.ts";
import { Servers } from "./servers.ts";

export interface ControlPlaneOptions {
  /** Keeps data, certificates and ports across restarts. Default: a temporary folder, which `stop` removes. */
  dir?: string;
  /** A folder that holds the programs. Default: `FARLET_BIN_DIR`. Without either they are found or installed. */
  binDir?: string;
  /** Put after our own flags, such as `--node-monitor-grace-period=5s`. */
  flags?: { apiServer?: string[]; controllerManager?: string[]; scheduler?: string[] };
  /** What to start beside etcd and the API server. Default: both. */
  components?: ("scheduler" | "controllerManager")[];
  onProgress?: Progress;
  /** Gives up the start, and leaves no process. It has no effect once the control plane is up. */
  signal?: AbortSignal;
}

export interface ControlPlane {
  dir: string;
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
  /** The API server's URL. */
  server: string;
  /** The path of a kubectl that fits. */
  kubectl: string;
  /** Signs the API server's certificate, and client certificates that it accepts. */
  authority: KeyPair;
  /** Resolves, with the end of its log, when a component dies that was not stopped. Never rejects. */
  failure: Promise<Error>;
  /** Undefined while the component does not run. */
  pidOf(name: ComponentName): number | undefined;
  stopComponent(name: ComponentName): Promise<void>;
  /** Starts a component on the port that it had, and waits until it is ready. */
  startComponent(name: ComponentName): Promise<void>;
  /** Copies etcd's data, and gives the copy's path. etcd is down for that moment, and the other servers run on. */
  snapshot(): Promise<string>;
  /** Stops every server, puts a snapshot back with no bump of its revision, and starts those that ran. */
  restore(snapshot: string): Promise<void>;
  /** Resolves once no process is left. Safe to repeat. */
  stop(): Promise<void>;
}

const portAttempts = 5;

/** Starts a private etcd, API server, scheduler and controller manager on loopback, and waits until they are ready. */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  requireLinux();
  const dir = options.dir === undefined ? mkdtempSync(join(tmpdir(), "farlet-cluster-")) : resolve(options.dir);
  const folder = new ClusterFolder(dir);
  function release(): void {
    folder.release();
    if (options.dir === undefined) rmSync(dir, { recursive: true, force: true });
  }
  try {
    const { servers, ...access } = await startServers(folder, options);
    let stopped: Promise<void> | undefined;
    return {
      ...access,
      dir,
      kubeconfig: folder.kubeconfig,
      failure: servers.failure,
      pidOf: (name) => servers.pidOf(name),
      stopComponent: (name) => servers.stop(name),
      startComponent: (name) => servers.start(name),
      async snapshot(): Promise<string> {
        const copy = mkdtempSync(folder.path("snapshot-"));
        await servers.whileStopped(["etcd"], () => cpSync(folder.path("etcd"), copy, { recursive: true }));
        return copy;
      },
      restore: (snapshot) =>
        servers.whileStopped(["etcd", "apiServer", "scheduler", "controllerManager"], () => {
          // First beside it, so that a path which is no snapshot costs no data.
          const copy = mkdtempSync(folder.path("restore-"));
          cpSync(join(snapshot, "member"), join(copy, "member"), { recursive: true });
          rmSync(folder.path("etcd"), { recursive: true });
          renameSync(copy, folder.path("etcd"));
        }),
      stop: () => (stopped ??= servers.stopAll().finally(release)),
    };
  } catch (error) {
    release();
    throw error;
  }
}

async function startServers(
  folder: ClusterFolder,
  { binDir, flags = {}, components = ["scheduler", "controllerManager"], onProgress, signal }: ControlPlaneOptions,
): Promise<Pick<ControlPlane, "server" | "kubectl" | "authority"> & { servers: Servers }> {
  const progress = onProgress ?? (() => {});
  const kept = folder.read();
  const paths = await findPrograms([etcd, kubernetesServer, kubernetesClient], { binDir, progress, signal });
  const etcdVersion = await versionOf(paths.etcd, etcd, { env: process.env, progress, signal });
  const problem = etcdVersionProblem(kept.etcdVersion, etcdVersion);
  if (problem) {
    throw new Error(`${paths.etcd} does not fit ${folder.dir}: ${problem}. Name the right one with FARLET_BIN_DIR`);
  }
  progress("Starting the control plane", "step");
  const credentials = await ensureCredentials(folder, Date.now());
  let { ports } = kept;
  for (let attempt = 1; ; attempt++) {
    ports = await choosePorts(ports, progress);
    folder.update({ ports, etcdVersion: formatVersion(etcdVersion) });
    const server = `https://127.0.0.1:${ports.apiServer}`;
    writeConfigFiles(folder, server, credentials);
    const described = describeComponents(folder, ports, credentials);
    for (const name of ["apiServer", "scheduler", "controllerManager"] as const) {
      described[name].args.push(...(flags[name] ?? []));
    }
    const servers = new Servers(folder, described, paths);
    try {
      await servers.startAll(["etcd", "apiServer", ...components], signal);
      return { servers, server, kubectl: paths.kubectl, authority: credentials.ca };
    } catch (error) {
      if (!(error instanceof PortTakenError) || attempt === portAttempts) throw error;
    }
  }
}

import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { start, type ConfigInput, type Provider } from "../../src/index.ts";
import { silentLogger } from "../../src/kube/log.ts";
import { stopSupervisors } from "../../src/supervised/shutdown.ts";
import { temporaryDir, type Cluster } from "./cluster.ts";

export const farletCommand = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

function onLoopback(cluster: Cluster, dir: string, config: ConfigInput) {
  const kubelet = { address: "127.0.0.1", ...config.kubelet };
  return { stateDir: join(dir, "state"), kubeconfig: cluster.kubeconfig, ...config, kubelet };
}

/** farlet in this process, through the library. */
export async function startFarlet(cluster: Cluster, config: ConfigInput, providers: Provider[] = []) {
  const running = start(onLoopback(cluster, temporaryDir(), config), { providers, log: silentLogger });
  await running.ready;
  return running;
}

/** The real `farlet run`, which can be killed and started again on its state folder. */
export class FarletProcess {
  readonly dir = temporaryDir();
  readonly stateDir = join(this.dir, "state");
  readonly file = join(this.dir, "farlet.json");
  /** The log of the latest start. */
  log = "";
  exited: Promise<number | null> = Promise.resolve(null);
  child: ReturnType<typeof spawn> | undefined;

  constructor(cluster: Cluster, config: ConfigInput) {
    this.configure(cluster, config);
  }

  configure(cluster: Cluster, config: ConfigInput) {
    writeFileSync(this.file, JSON.stringify(onLoopback(cluster, this.dir, config)));
  }

  spawn(env: NodeJS.ProcessEnv = {}) {
    const child = spawn(process.execPath, [farletCommand, "run", "-c", this.file], { env: { ...process.env, ...env } });
    this.child = child;
    this.log = "";
    child.stderr.on("data", (chunk) => (this.log += chunk));
    this.exited = once(child, "close").then(([code]) => code);
    return child;
  }

  async start(env: NodeJS.ProcessEnv = {}) {
    const child = this.spawn(env);
    await new Promise<void>((resolve, reject) => {
      child.stderr.on("data", () => this.log.includes('"msg":"ready"') && resolve());
      void this.exited.then((code) => reject(new Error(`farlet exited with ${code}: ${this.log}`)));
    });
    return this;
  }

  kill(signal: NodeJS.Signals = "SIGKILL") {
    this.child?.kill(signal);
    return this.exited;
  }

  /** Ends farlet and its pods' processes. */
  async dispose() {
    await this.kill();
    await stopSupervisors(this.stateDir);
  }
}

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { start, type ConfigInput, type Provider } from "../../src/index.ts";
import { stopSupervisors } from "../../src/pods/client/shutdown.ts";
import { silentLogger } from "../../src/telemetry/log.ts";
import { Account } from "./account.ts";
import { temporaryDir, type Cluster } from "./cluster.ts";
import type { Nobody } from "./nobody.ts";

export const farletCommand = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Runs a command of farlet's to its end. */
export function runFarlet(...args: string[]) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) =>
    execFile(process.execPath, [farletCommand, ...args], (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

export async function applyManifests(target: Cluster, ...args: string[]) {
  const { stdout, stderr } = await runFarlet("manifests", ...args);
  if (stderr) throw new Error(stderr);
  await target.kubectl(["apply", "--server-side", "-f", "-"], { input: stdout });
}

function onLoopback({ kubeconfig }: Account, dir: string, config: ConfigInput) {
  const kubelet = { address: "127.0.0.1", ...config.kubelet };
  return { stateDir: join(dir, "state"), kubeconfig, ...config, kubelet };
}

/** farlet in this process, through the library, with the generated rights. */
export async function startFarlet(cluster: Cluster, config: ConfigInput, providers: Provider[] = []) {
  const account = new Account(cluster);
  await account.grant(config, ".", providers);
  const running = start(onLoopback(account, temporaryDir(), config), { providers, log: silentLogger });
  await running.ready;
  return running;
}

/**
 * The real `farlet run`, which can be killed and started again on its state folder. Unless the configuration names a
 * kubeconfig, it has the rights that `farlet manifests` gives. It runs as `user`, if there is one.
 */
export class FarletProcess {
  readonly dir = temporaryDir();
  readonly stateDir = join(this.dir, "state");
  readonly file = join(this.dir, "farlet.json");
  /** The log of the latest start. */
  log = "";
  flags: string[] = [];
  exited: Promise<number | null> = Promise.resolve(null);
  child: ReturnType<typeof spawn> | undefined;
  readonly #accounts = new Map<string, Account>();
  readonly #user: Nobody | undefined;
  #account!: Account;
  #ungranted: ConfigInput | undefined;

  constructor(cluster: Cluster, config: ConfigInput, user?: Nobody) {
    this.#user = user;
    this.configure(cluster, config);
  }

  configure(cluster: Cluster, config: ConfigInput) {
    this.#account = this.#accounts.get(cluster.dir) ?? new Account(cluster);
    this.#accounts.set(cluster.dir, this.#account);
    this.#ungranted = config.kubeconfig ? undefined : config;
    writeFileSync(this.file, JSON.stringify(onLoopback(this.#account, this.dir, config)));
    this.#user?.give(this.dir, dirname(this.#account.kubeconfig));
  }

  async grant() {
    if (this.#ungranted) await this.#account.grant(this.#ungranted, this.dir);
    this.#ungranted = undefined;
  }

  #launch(command: string, flags: string[], env: NodeJS.ProcessEnv = {}) {
    const user = this.#user;
    const [program, ...args] = user
      ? [...user.node, join(user.dist, "cli/main.js")]
      : [process.execPath, farletCommand];
    return spawn(program, [...args, command, "-c", this.file, ...flags], {
      cwd: user && this.dir,
      env: { ...(user?.env ?? process.env), ...env },
    });
  }

  /** The output of another command, such as `doctor`, with this configuration and as this user. */
  command(name: string) {
    return text(this.#launch(name, []).stdout);
  }

  async spawn(env: NodeJS.ProcessEnv = {}) {
    await this.grant();
    const child = this.#launch("run", this.flags, env);
    this.child = child;
    this.log = "";
    child.stderr.on("data", (chunk) => {
      this.log += chunk;
      this.#account.requireNoRefusal(`${chunk}`);
    });
    this.exited = once(child, "close").then(([code]) => code);
    return child;
  }

  async start(env: NodeJS.ProcessEnv = {}) {
    const child = await this.spawn(env);
    await new Promise<void>((resolve, reject) => {
      const look = () => this.log.includes('"msg":"ready"') && (child.stderr.off("data", look), resolve());
      child.stderr.on("data", look);
      void this.exited.then((code) => reject(new Error(`farlet exited with ${code}: ${this.log}`)));
    });
    return this;
  }

  kill(signal: NodeJS.Signals = "SIGKILL") {
    this.child?.kill(signal);
    return this.exited;
  }

  /** Ends farlet and its pods' processes. */
  async dispose(stateDir = this.stateDir) {
    await this.kill();
    if (!this.#user) return stopSupervisors(stateDir);
    const [program, ...args] = this.#user.node;
    const stop = "import(process.argv[1]).then((shutdown) => shutdown.stopSupervisors(process.argv[2]))";
    await promisify(execFile)(program, [
      ...args,
      "-e",
      stop,
      join(this.#user.dist, "pods/client/shutdown.js"),
      stateDir,
    ]);
  }
}

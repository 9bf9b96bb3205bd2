import { spawn } from "node:child_process";
import { z } from "zod";
import { errorCode } from "../../../data/errors.ts";
import type { Cluster, Exec } from "./kubeconfig-schema.ts";
import type { Environment } from "./types.ts";

interface Issued {
  token?: string;
  cert?: string;
  key?: string;
}

/** A plugin that fails, or whose credential is refused or stale, runs no more often than this. */
const restMs = 1000;
/** A credential is replaced this long before it expires, so that none expires on its way. */
const marginMs = 10_000;
const maxOutputLength = 2 ** 20;

const output = z.object({
  apiVersion: z.string(),
  kind: z.literal("ExecCredential"),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

/** A program that issues credentials, by the `client.authentication.k8s.io` protocol. Its caller makes one call at a time. */
export class ExecPlugin {
  readonly #exec: Exec;
  readonly #cluster: Cluster;
  readonly #env: Environment;
  readonly #timeoutMs: number;
  #last: Promise<Issued> | undefined;
  /** By the wall clock, as expiry is, and because that clock runs on while the host sleeps. */
  #renewAt = 0;
  #refusedAt = -Infinity;
  #failRun: ((cause: string) => void) | undefined;

  constructor(exec: Exec, cluster: Cluster, options: { env: Environment; execTimeoutMs: number }) {
    this.#exec = exec;
    this.#cluster = cluster;
    this.#env = options.env;
    this.#timeoutMs = options.execTimeoutMs;
  }

  async credential(ca: string | undefined): Promise<Issued & { validForMs: number }> {
    if (!this.#last || Date.now() >= this.#renewAt) {
      this.#last = this.#issue(ca).catch((error: Error) => {
        this.#renewAt = Date.now() + restMs;
        throw new Error(`the exec plugin ${this.#exec.command} ${error.message}`);
      });
    }
    return { ...(await this.#last), validForMs: this.#renewAt - Date.now() };
  }

  refused(): void {
    if (performance.now() - this.#refusedAt < restMs) return;
    this.#refusedAt = performance.now();
    this.#renewAt = 0;
  }

  interrupt(): void {
    this.#failRun?.("was interrupted");
  }

  async #issue(ca: string | undefined): Promise<Issued> {
    const { apiVersion, status } = parseOutput(await this.#run(ca));
    if (apiVersion !== this.#exec.apiVersion) throw new Error(`did not answer in ${this.#exec.apiVersion}`);
    const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = status;
    if (!cert !== !key) throw new Error("gave only one of a certificate and its key");
    if (!token && !cert) throw new Error("gave neither a token nor a certificate");
    const lifeMs = expirationTimestamp ? Date.parse(expirationTimestamp) - Date.now() : Infinity;
    this.#renewAt = Date.now() + Math.max(restMs, lifeMs / 2, lifeMs - marginMs);
    return { token: token || undefined, cert: cert || undefined, key: key || undefined };
  }

  #run(ca: string | undefined): Promise<string> {
    const { command, args, env, apiVersion, provideClusterInfo, installHint } = this.#exec;
    const spec = { interactive: false, cluster: provideClusterInfo ? clusterInfo(this.#cluster, ca) : undefined };
    const variables = {
      ...this.#env,
      ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value ?? ""])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
    };
    return new Promise((resolve, reject) => {
      const child = spawn(command, args ?? [], { env: variables, stdio: ["ignore", "pipe", "pipe"] });
      const timer = setTimeout(() => fail(`did not finish within ${this.#timeoutMs / 1000} s`), this.#timeoutMs);
      let stdout = "";
      let stderr = "";
      const fail = (cause: string): void => {
        clearTimeout(timer);
        child.kill("SIGKILL");
        child.stdout.destroy();
        child.stderr.destroy();
        reject(new Error(cause + this.#stderrTail(stderr)));
      };
      this.#failRun = fail;
      child.stdout.setEncoding("utf8").on("data", (text: string) => {
        stdout += text;
        if (stdout.length > maxOutputLength) fail("printed more than 1 MiB");
      });
      child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr = (stderr + text).slice(-4096)));
      child.on("error", (error) => {
        if (errorCode(error) !== "ENOENT") return fail(`cannot be started (${errorCode(error)})`);
        fail(`was not found${installHint ? `. ${installHint.trim().replace(/\s+/g, " ")}` : ""}`);
      });
      child.on("close", (code, signal) => {
        if (code !== 0) return fail(signal ? `was ended by ${signal}` : `exited with code ${code}`);
        clearTimeout(timer);
        resolve(stdout);
      });
    });
  }

  /** The last line of stderr usually says what to do. What the kubeconfig gave the plugin may be secret. */
  #stderrTail(stderr: string): string {
    let line = stderr.trim().split("\n").at(-1) ?? "";
    const given = [
      ...(this.#exec.env ?? []).map(({ value }) => value ?? ""),
      ...(this.#exec.args ?? []).map((arg) => arg.replace(/^-[^=]*=?/, "")),
    ];
    for (const value of given) if (value.length >= 6) line = line.replaceAll(value, "***");
    return line === "" ? "" : `: ${line.replace(/[\w.+=-]{40,}/g, "***").slice(0, 300)}`;
  }
}

function parseOutput(stdout: string): z.infer<typeof output> {
  try {
    return output.parse(JSON.parse(stdout.trim()));
  } catch {
    // The parser's own message would quote the output.
    throw new Error("did not print a valid ExecCredential in JSON");
  }
}

function clusterInfo(cluster: Cluster, ca: string | undefined): object {
  return {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"] || undefined,
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"] || undefined,
    "certificate-authority-data": ca && Buffer.from(`${ca}\n`).toString("base64"),
    "proxy-url": cluster["proxy-url"] || undefined,
    config: cluster.extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
}

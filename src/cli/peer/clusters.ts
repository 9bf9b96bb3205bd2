/** The two clusters, as their administrator. */

import { sleep } from "../../async/time.ts";
import type { Config } from "../../config/config.ts";
import { ignoringErrors, messageOf } from "../../data/errors.ts";
import { resolvePath } from "../../host/resolve-path.ts";
import { ignoreNotFound, KubeconfigError } from "../../kube/api/errors.ts";
import type { Resource } from "../../kube/api/resources.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { KubeClient } from "../../kube/client/client.ts";
import { readClusterId } from "../../kube/client/cluster-id.ts";
import { type Connection, loadConnection } from "../../kube/client/connection/load.ts";
import { readIdentity } from "../../kubelet/state/state-folder.ts";
import { escapeControls } from "../../telemetry/log-text.ts";
import { silentLogger } from "../../telemetry/log.ts";
import type { CommonOptions } from "./grammar.ts";

export interface Cluster {
  client: KubeClient;
  id: string;
  /** Completes a sentence: `at home`. */
  where: string;
}

async function reach(connection: Connection, where: string, signal: AbortSignal): Promise<Cluster> {
  const client = new KubeClient(connection, { log: silentLogger });
  const id = await readClusterId(client, { signal }).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new Error(`cannot use ${client.server.origin}, the API server ${where}: ${messageOf(error)}`, {
      cause: error,
    });
  });
  return { client, id, where };
}

/** Throws for another cluster than the one that the configuration's farlet has run in, where that can be seen. */
export async function reachHome({ kubeconfig, context, stateDir }: Config, signal: AbortSignal): Promise<Cluster> {
  const home = await reach(await loadConnection({ kubeconfig, context }), "at home", signal);
  const known = ignoringErrors(() => readIdentity(stateDir));
  if (known && known.clusterId !== home.id)
    throw new Error(
      `${home.client.server.origin} is not this farlet's home, which ${stateDir} has seen at ${known.server}: see --kubeconfig and --context`,
    );
  return home;
}

/** Without `--remote-kubeconfig`, the context is looked for beside home's, and then where kubectl would. */
export async function reachRemote(
  config: Config,
  { remoteKubeconfig }: CommonOptions,
  context: string,
  signal: AbortSignal,
): Promise<Cluster> {
  const kubeconfig = remoteKubeconfig ? resolvePath(".", remoteKubeconfig) : config.kubeconfig;
  const connection = await loadConnection({ kubeconfig, context }).catch((error: unknown) => {
    if (remoteKubeconfig || !kubeconfig || !(error instanceof KubeconfigError)) throw error;
    return loadConnection({ context }).catch((other: unknown) => {
      throw new Error(`${error.message}; ${messageOf(other)}. Name its file with --remote-kubeconfig`);
    });
  });
  return reach(connection, "in the remote", signal);
}

/** Deletes just those objects, and none that has taken the name of one since. */
export async function remove(
  { client }: Pick<Cluster, "client">,
  kind: Resource<unknown>,
  objects: readonly (KubeObject | undefined)[],
  options: { signal: AbortSignal; gracePeriodSeconds?: number },
): Promise<void> {
  for (const object of objects) {
    const { namespace, name, uid } = object?.metadata ?? {};
    if (name) await client.delete(kind, { namespace, name }, { ...options, uid }).catch(ignoreNotFound);
  }
}

/** Much of what is printed is the remote's word. */
export function say(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${escapeControls(line)}\n`).join(""));
}

const lookEveryMs = 250;

/** All waiting of one command, which shares one deadline. */
export class Patience {
  readonly signal: AbortSignal;
  readonly #dueAt: number;

  constructor(timeoutMs: number, signal: AbortSignal) {
    [this.#dueAt, this.signal] = [performance.now() + timeoutMs, signal];
  }

  /** `obstacle` says what is still in the way, if anything. Each new one is printed. */
  async until(goal: string, obstacle: () => Promise<string | undefined>): Promise<void> {
    let told: string | undefined;
    for (let looks = 1; ; looks++) {
      const now = await obstacle();
      if (now === undefined) return;
      if (performance.now() > this.#dueAt)
        throw new Error(
          `gave up waiting for ${goal}: ${now.replace(/\.$/, "")}. What is done stays, and the next run goes on from here`,
        );
      if (now !== told && looks % 8 === 0) say(`Waiting for ${goal}: ${(told = now)}`);
      await sleep(lookEveryMs, this.signal);
      this.signal.throwIfAborted();
    }
  }
}

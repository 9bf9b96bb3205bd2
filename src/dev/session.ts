import type { Config } from "../config/config.ts";
import { KubeClient } from "../kube/client.ts";
import { loadConnection } from "../kube/connection.ts";
import { messageOf, silentLogger, type Logger } from "../kube/log.ts";
import { childController } from "../kube/abort.ts";
import { longestTimerMs, sleep } from "../kube/time.ts";
import { readClusterId } from "../kubelet/cluster-identity.ts";
import { run } from "../kubelet/run.ts";
import { devBaseNode, type DevBase } from "./base.ts";
import type { ControlPlane } from "./control-plane/start.ts";
import { endPods } from "./end-pods.ts";
import { runExampleModule } from "./example-module.ts";
import { runExample } from "./example.ts";
import { kubectlLines, moduleLines } from "./hints.ts";
import { judgeNodes, liveNodes } from "./nodes.ts";
import type { ProgressDisplay } from "./progress-display.ts";
import type { PrivateSlurm } from "./slurm/start.ts";
import { waitFor } from "./wait.ts";
import { slurmLines } from "./with-slurm.ts";

export interface Session {
  plane: ControlPlane;
  slurm?: PrivateSlurm;
  base?: DevBase;
  config: Config;
  withExample: boolean;
  /** Said once the nodes are Ready. */
  note?: string;
  once: boolean;
  display: ProgressDisplay;
  log: Logger;
}

/** Runs the nodes on the control plane until the signal aborts, or something fails, and then ends every pod. */
export async function runSession(session: Session, signal: AbortSignal): Promise<void> {
  const { plane, config, display, log } = session;
  display.progress("Starting the nodes", "step");
  const client = new KubeClient(await loadConnection({ kubeconfig: plane.kubeconfig }), { log: silentLogger });
  // Without the signal: even a stop must know whose pods the state folder holds.
  const cluster = { id: await readClusterId(client, new AbortController().signal), server: plane.server };
  const startedAt = Date.now();
  const running = run(onLoopback(config, plane), log);

  const over = childController(signal);
  const end = (reason: unknown): void => over.abort(reason);
  void plane.failure.then(end);
  void session.slurm?.failure.then(end);
  running.done.catch(end);
  let registered = false;
  const base = running.ready.then(() => {
    registered = true;
    return session.base?.start();
  });
  base.catch(end);
  const awaited = session.base && devBaseNode;

  try {
    await introduce(session, client, over.signal, async () =>
      registered
        ? judgeNodes(await liveNodes(client, startedAt, over.signal), awaited)
        : { waiting: "they are not registered" },
    );
    if (session.once) return;
    while (!over.signal.aborted) await sleep(longestTimerMs, over.signal);
    over.signal.throwIfAborted();
  } finally {
    display.progress("Stopping", "step");
    client.close();
    await running.stop();
    // Only now, since its goodbye would delete the Node that its pods are bound to.
    await base.then(
      (started) => started?.stop(),
      () => {},
    );
    await endPods(config.stateDir, cluster);
  }
}

/** The configuration's own cluster and addresses are for `farlet run`. */
function onLoopback(config: Config, { kubeconfig }: ControlPlane): Config {
  const kubelet = { ...config.kubelet, address: "127.0.0.1", listenAddress: undefined, clientCAFile: undefined };
  const admission = config.admission && { port: config.admission.port, failurePolicy: config.admission.failurePolicy };
  return { ...config, kubeconfig, context: undefined, kubelet, admission };
}

/** Shows that the nodes work, and how to use them. Only under `--once` does a failure of that end the session. */
async function introduce(
  { plane, slurm, base, withExample, note, once, display }: Session,
  client: KubeClient,
  signal: AbortSignal,
  lookAtNodes: () => Promise<ReturnType<typeof judgeNodes>>,
): Promise<void> {
  let failure = "the nodes are not Ready";
  try {
    display.say(await waitFor(once || withExample ? 60_000 : 10_000, signal, lookAtNodes));
    if (note) display.say(note);
    if (withExample) {
      failure = "the example failed";
      display.progress("Running the example pods", "step");
      const outputs = [
        runExample(client, plane, signal),
        ...(base ? [runExampleModule(client, base.url, signal)] : []),
      ];
      const output = (await Promise.all(outputs)).join("");
      display.say(`\n${indent(output.trimEnd().split("\n"))}\n`);
    }
  } catch (error) {
    signal.throwIfAborted();
    if (once) throw new Error(`${failure}: ${messageOf(error)}`, { cause: error });
    display.say(`Staying up, though ${failure}: ${messageOf(error)}`);
  }
  if (once) return;
  const lines = kubectlLines(plane, withExample, process.env);
  const module = base
    ? `And to swap a module in the running Node.js base:\n\n${indent(moduleLines(base.url))}\n\n`
    : "";
  const more = slurm ? `And for the private Slurm:\n\n${indent(slurmLines(slurm.binDir, withExample))}\n\n` : "";
  display.say(
    `The cluster is up at ${plane.server}. In another terminal, try:\n\n${indent(lines)}\n\n${module}${more}Ctrl-C stops it.`,
  );
}

function indent(lines: string[]): string {
  return lines.map((line) => `  ${line}`).join("\n");
}

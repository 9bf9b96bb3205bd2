import { childController } from "../async/abort.ts";
import { sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import type { Probe } from "../kube/api/types.ts";
import type { ActionOptions } from "./action-options.ts";
import { NotRunError } from "./actions.ts";

export type ProbeKind = "startup" | "liveness" | "readiness";
export type Probes = Partial<Record<ProbeKind, Probe>>;

export interface Health {
  started: boolean;
  ready: boolean;
}

/** The probing of one run of a container. */
export interface Probing {
  probes: Probes;
  /** One try, which settles as `runAction` does. */
  run(probe: Probe, options: ActionOptions): Promise<string | void>;
  /** Of a run that was probed before. */
  known?: Health;
  /** Aborts when the run has ended. */
  alive: AbortSignal;
  /** Aborts when it is stopping anyway, which ends the probes that could stop it. Default: `alive`. */
  wanted?: AbortSignal;
  report(health: Health): void;
  fail(kind: ProbeKind): void;
  warn(reason: string, message: string): void;
}

interface ProbeWatch {
  kind: ProbeKind;
  /** When the container started, by `performance.now`. */
  startedAt: number;
  signal: AbortSignal;
  /** Called when a run of results reaches its threshold and differs from the last verdict. */
  onVerdict(healthy: boolean): void;
}

/** In the kubelet's words. */
export function restartMessage(container: string, kind: ProbeKind): string {
  return `Container ${container} failed ${kind} probe, will be restarted`;
}

/** The startup probe first, and then the other two. The first report comes during the call. */
export async function watchProbes(probing: Probing): Promise<void> {
  const { probes, known, alive, wanted = alive } = probing;
  const startedAt = performance.now();
  const watch = (kind: ProbeKind, signal: AbortSignal, onVerdict: (healthy: boolean) => void): Promise<void> =>
    watchProbe({ kind, startedAt, signal, onVerdict }, probing);

  if (probes.startup && !known?.started) {
    probing.report({ started: false, ready: false });
    const starting = childController(wanted);
    let passed = false;
    await watch("startup", starting.signal, (healthy) => {
      passed = healthy;
      starting.abort();
      if (!healthy) probing.fail("startup");
    });
    if (!passed) return;
  }
  if (alive.aborted) return;
  probing.report({ started: true, ready: !probes.readiness || known?.ready === true });
  await Promise.all([
    watch("liveness", wanted, (healthy) => healthy || probing.fail("liveness")),
    watch("readiness", alive, (ready) => probing.report({ started: true, ready })),
  ]);
}

/** Probes until the signal aborts. */
async function watchProbe({ kind, startedAt, signal, ...watch }: ProbeWatch, probing: Probing): Promise<void> {
  const probe = probing.probes[kind];
  if (!probe) return;
  const {
    initialDelaySeconds = 0,
    periodSeconds = 10,
    timeoutSeconds = 1,
    successThreshold = 1,
    failureThreshold = 3,
  } = probe;
  // A kubelet first probes about a period after the start. We look earlier, but hold nothing against the container yet.
  const countsFrom = startedAt + (initialDelaySeconds || periodSeconds) * 1000;
  let due = kind === "liveness" || initialDelaySeconds > 0 ? countsFrom : startedAt;
  let verdict = { startup: undefined, liveness: true, readiness: probing.known?.ready === true }[kind];
  const name = `${kind.charAt(0).toUpperCase()}${kind.slice(1)} probe`;
  let run = { healthy: false, length: 0 };

  for (let earlyMs = 100; ; earlyMs *= 2) {
    await sleep(Math.max(0, due - performance.now()), signal);
    const began = Math.max(due, performance.now());
    const early = began < countsFrom;
    const { warning, failure } = await probing.run(probe, { purpose: "probe", signal, timeoutSeconds }).then(
      (text) => ({ warning: text, failure: undefined }),
      (error: unknown) => ({ warning: undefined, failure: error }),
    );
    if (signal.aborted) return;
    const healthy = failure === undefined;
    if (!healthy && early && !verdict) {
      run.length = 0;
      due = Math.min(countsFrom, began + earlyMs);
      continue;
    }
    due = began + periodSeconds * 1000;
    if (failure instanceof NotRunError) {
      probing.warn("Unhealthy", `${name} errored and resulted in unknown state: ${failure.message}`);
      continue;
    }
    if (warning) probing.warn("ProbeWarning", `${name} warning: ${warning}`);
    if (!healthy) probing.warn("Unhealthy", `${name} failed: ${messageOf(failure)}`);
    run = { healthy, length: run.healthy === healthy ? run.length + 1 : 1 };
    if (healthy === verdict || run.length < (healthy ? successThreshold : failureThreshold)) continue;
    verdict = healthy;
    watch.onVerdict(healthy);
  }
}

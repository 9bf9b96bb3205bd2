import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import type { VirtualNode } from "../../kubelet/node/virtual-node.ts";
import type { PodRecord } from "../../kubelet/pod/pod-record.ts";
import { sumUsage, type UsageTotal } from "../../sdk/provider.ts";
import { listenToMeasurements, runningQueues } from "../../telemetry/measurements.ts";
import { version } from "../../version.ts";
import type { StartedParts } from "./started-parts.ts";

type Labels = Record<string, string>;

const quick = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120];
const podStarts = [0.05, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 14_400];

function stateOf(node: VirtualNode): string {
  return node.holds() ? (node.isReady ? "ready" : "not_ready") : "elsewhere";
}

/** No label holds the name of a pod or a node, so the number of series does not grow with the cluster. */
export function createMetrics(parts: StartedParts): { registry: Registry; close(): void } {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const named = (
    name: string,
    help: string,
    labels: string,
  ): { name: string; help: string; labelNames: string[]; registers: Registry[] } => ({
    name: `farlet_${name}`,
    help,
    labelNames: labels.split(" ").filter(Boolean),
    registers: [registry],
  });
  /** Samples with the same labels are added up. */
  const gauge = (name: string, help: string, labels: string, read: () => [Labels, number | boolean][]): Gauge =>
    new Gauge({
      ...named(name, help, labels),
      collect(): void {
        this.reset();
        for (const [values, amount] of read()) this.inc(values, Number(amount));
      },
    });

  const pods = (): PodRecord[] => (parts.pods?.all() ?? []).filter(({ pod }) => pod);

  gauge("build_info", "Always 1, with farlet's version.", "version", () => [[{ version }, 1]]);
  gauge("api_reachable", "Whether the cluster's API server answers.", "", () => [[{}, parts.client.reachable]]);
  gauge("queue_depth", "Keys that wait for a worker.", "queue", () =>
    Array.from(runningQueues, ({ name, depth }) => [{ queue: name }, depth]),
  );
  gauge("backend_up", "Whether the entry's last check of its backend passed.", "entry provider", () =>
    [...parts.backends.values()]
      .filter(({ signal }) => !signal.aborted)
      .map(({ config, failure }) => [{ entry: config.node, provider: config.provider.type }, failure === undefined]),
  );
  gauge(
    "nodes",
    "Nodes that this replica serves, as ready or not_ready, or leaves to another, as elsewhere.",
    "entry state",
    () => (parts.nodes?.all() ?? []).map((node) => [{ entry: node.config.node, state: stateOf(node) }, 1]),
  );
  gauge("pods", "Pods on the nodes that this replica serves.", "entry phase", () =>
    pods().map(({ set, pod }) => [{ entry: set.home.config.node, phase: pod?.status?.phase ?? "Pending" }, 1]),
  );
  gauge("pods_held_up", "Pods that are refused, not served, or wait for their backend to recover.", "entry kind", () =>
    pods().flatMap(({ set, problem }): [Labels, number][] =>
      problem ? [[{ entry: set.home.config.node, kind: problem.kind }, 1]] : [],
    ),
  );
  gauge("leader", "Whether this replica has a job that one at a time may do.", "role", () =>
    Array.from(parts.replica?.jobs ?? [], ([role, leads]) => [{ role }, leads]),
  );

  const usage = (amountOf: (total: UsageTotal) => number): [Labels, number][] =>
    [...parts.backends.values()].flatMap(({ signal, config, backend }) =>
      Array.from(
        sumUsage((!signal.aborted && backend.usageTotals?.()) || []),
        ([namespace, total]): [Labels, number] => [{ entry: config.node, namespace }, amountOf(total)],
      ),
    );
  /** The backend keeps these counts, also across restarts. */
  const usageCounter = (name: string, help: string, amountOf: (total: UsageTotal) => number): Counter =>
    new Counter({
      ...named(`usage_${name}_total`, help, "entry namespace"),
      collect(): void {
        this.reset();
        for (const [values, amount] of usage(amountOf)) this.inc(values, amount);
      },
    });
  usageCounter("pods", "Pods that have run and ended.", ({ pods }) => pods);
  usageCounter("wait_seconds", "How long those waited for their start.", ({ waitMs }) => waitMs / 1000);
  usageCounter("cpu_seconds", "The CPUs that those held, times how long.", ({ cpuMs }) => cpuMs / 1000);
  usageCounter("gpu_seconds", "The GPUs that those held, times how long.", ({ gpuMs }) => gpuMs / 1000);
  gauge("usage_peak_memory_bytes", "The most that any one of those used.", "entry namespace", () =>
    usage(({ peakMemoryBytes }) => peakMemoryBytes),
  );

  const requests = new Counter(
    named("api_requests_total", "Requests to an API server, watches aside. Code 0 is no answer.", "server method code"),
  );
  const requestTimes = new Histogram({
    ...named("api_request_duration_seconds", "Of each attempt, without its wait for a place.", "server method"),
    buckets: quick,
  });
  const queueTimes = new Histogram({
    ...named("queue_work_duration_seconds", "Of each run for one key.", "queue"),
    buckets: quick,
  });
  const queueRetries = new Counter(named("queue_retries_total", "Runs that failed, and will be repeated.", "queue"));
  const callTimes = new Histogram({
    ...named("backend_call_duration_seconds", "Of ensure, stop and remove.", "entry call"),
    buckets: quick,
  });
  const callErrors = new Counter(
    named("backend_call_errors_total", "Those that threw, also for a pod that only waits.", "entry call"),
  );
  const startTimes = new Histogram({
    ...named("pod_start_duration_seconds", "From first seeing a pod to its leaving Pending.", "entry"),
    buckets: podStarts,
  });
  const droppedEvents = new Counter(named("events_dropped_total", "Events that came while too many waited.", ""));

  // `rate` misses whatever a series begins with.
  for (const entry of parts.entries) {
    startTimes.zero({ entry });
    for (const call of ["ensure", "stop", "remove"]) {
      callTimes.zero({ entry, call });
      callErrors.inc({ entry, call }, 0);
    }
  }

  const close = listenToMeasurements({
    request({ server, method, code, seconds }): void {
      requests.inc({ server, method, code });
      requestTimes.observe({ server, method }, seconds);
    },
    queueRun({ queue, seconds, failed }): void {
      queueTimes.observe({ queue }, seconds);
      queueRetries.inc({ queue }, Number(failed));
    },
    backendCall({ entry, call, seconds, failed }): void {
      callTimes.observe({ entry, call }, seconds);
      callErrors.inc({ entry, call }, Number(failed));
    },
    podStart: ({ entry, seconds }) => startTimes.observe({ entry }, seconds),
    eventDropped: () => droppedEvents.inc(),
  });
  return { registry, close };
}

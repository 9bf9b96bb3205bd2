import type { Figures, NodeStats } from "./figures.ts";

export const prometheusText = "text/plain; version=0.0.4; charset=utf-8";

interface Series {
  labels: string;
  figures: Figures | undefined;
}

/** The body of /metrics/resource, in the series that a kubelet has. */
export function formatResourceMetrics(node: NodeStats): string {
  const pods = node.pods.map(({ podRef, figures }) => ({
    labels: formatLabels({ namespace: podRef.namespace, pod: podRef.name }),
    figures,
  }));
  const containers = node.pods.flatMap(({ podRef, containers: list }) =>
    list.map(({ name, startTime, figures }) => ({
      labels: formatLabels({ container: name, namespace: podRef.namespace, pod: podRef.name }),
      startMs: Date.parse(startTime ?? ""),
      figures,
    })),
  );
  const starts = containers.flatMap(({ labels, startMs }) => (startMs > 0 ? `${labels} ${startMs / 1000}` : []));
  return [
    usageFamilies("container", containers),
    family("container_start_time_seconds", "gauge", "When the container started, in seconds since the epoch", starts),
    usageFamilies("node", [{ labels: "", figures: node.figures }]),
    usageFamilies("pod", pods),
  ].join("");
}

function usageFamilies(owner: string, series: Series[]): string {
  const samples = (value: (figures: Figures) => number): string[] =>
    series.flatMap(({ labels, figures }) => (figures ? `${labels} ${value(figures)} ${figures.time}` : []));
  const cpu = samples(({ cpuNanoseconds }) => cpuNanoseconds / 1e9);
  const memory = samples(({ workingSetBytes }) => workingSetBytes);
  return (
    family(`${owner}_cpu_usage_seconds_total`, "counter", `CPU time that the ${owner} has used, in seconds`, cpu) +
    family(`${owner}_memory_working_set_bytes`, "gauge", `Memory that the ${owner} has in use, in bytes`, memory)
  );
}

function family(name: string, type: "counter" | "gauge", help: string, samples: string[]): string {
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${samples.map((sample) => `${name}${sample}\n`).join("")}`;
}

function formatLabels(labels: Record<string, string>): string {
  const pairs = Object.entries(labels).map(
    ([name, value]) => `${name}="${value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`,
  );
  return `{${pairs.join(",")}}`;
}

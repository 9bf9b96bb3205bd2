import type { ContainerFacts, PodEvent, PodFacts, Workload } from "../../sdk/provider.ts";

/** How many times the container has been started. */
function starts(facts: ContainerFacts | undefined): number {
  if (!facts?.state) return 0;
  const end = facts.state.terminated ?? facts.lastState?.terminated;
  const ran = facts.state.running !== undefined || (end !== undefined && end.reason !== "StartError");
  return ran ? (facts.restartCount ?? 0) + 1 : 0;
}

function backsOff(facts: ContainerFacts | undefined): boolean {
  return facts?.state?.waiting?.reason === "CrashLoopBackOff";
}

/** The events that follow from a change of facts, so that every provider's pods have them. */
export function containerEvents({ name, namespace, uid }: Workload, before: PodFacts, after: PodFacts): PodEvent[] {
  const events: PodEvent[] = [];
  for (const [container, facts] of Object.entries(after.containers)) {
    const earlier = before.containers[container];
    const startedAgain = starts(facts) > starts(earlier);
    if (startedAgain) {
      events.push({ type: "Normal", reason: "Started", message: `Started container ${container}`, container });
    }
    if (backsOff(facts) && (startedAgain || !backsOff(earlier))) {
      const message = `Back-off restarting failed container ${container} in pod ${name}_${namespace}(${uid})`;
      events.push({ type: "Warning", reason: "BackOff", message, container });
    }
  }
  return events;
}

export function stoppingEvents({ containers }: PodFacts): PodEvent[] {
  return Object.entries(containers)
    .filter(([, { state }]) => state.running)
    .map(([container]) => ({
      type: "Normal",
      reason: "Killing",
      message: `Stopping container ${container}`,
      container,
    }));
}

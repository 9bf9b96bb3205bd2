/** What the parts of this process tell whoever keeps its metrics. While nobody listens, it costs nothing. */
interface Measurements {
  /** `code` is 0 if no answer came. */
  request: { server: string; method: string; code: number; seconds: number };
  queueRun: { queue: string; seconds: number; failed: boolean };
  backendCall: { entry: string; call: "ensure" | "stop" | "remove"; seconds: number; failed: boolean };
  /** From first seeing a pod to writing that it has left Pending. */
  podStart: { entry: string; seconds: number };
  eventDropped: object;
}

export type Listeners = { [Kind in keyof Measurements]: (measurement: Measurements[Kind]) => void };

const listeners = new Set<Listeners>();

/** The work queues that are running. */
export const runningQueues = new Set<{ readonly name: string; readonly depth: number }>();

export function measured<Kind extends keyof Measurements>(kind: Kind, measurement: Measurements[Kind]): void {
  for (const listener of listeners) listener[kind](measurement);
}

/** Gives a function that ends it. */
export function listenToMeasurements(listener: Listeners): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/** From a time of `performance.now`. */
export function secondsSince(began: number): number {
  return (performance.now() - began) / 1000;
}

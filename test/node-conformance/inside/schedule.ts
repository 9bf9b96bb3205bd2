// Which tests may run together, and for how long.

import pLimit from "p-limit";

/** Pods share the node's network and files, so tests that use one port, or count on its being closed, take turns. */
const shared = [
  { port: 80, tests: /readiness probe (should not be ready before|that fails)|\*not\* be restarted with a \/healthz/ },
  {
    port: 8080,
    tests:
      /should be restarted with a \/healthz|tcp:8080|monotonically|GRPC|override timeoutGrace|Lifecycle Hook|Networking/,
  },
  // Each begins by removing the file that the others write.
  { tests: /HostPath/ },
];

/** These watch a pod for minutes, by design. */
const waiting = [
  { seconds: 1800, tests: /cap back-off/ },
  { seconds: 480, tests: /back-off timer reset/ },
  { seconds: 240, tests: /\*not\* be restarted|monotonically/ },
];

const sharedBy = (name: string) => shared.find(({ tests }) => tests.test(name));
const waitOf = (name: string) => waiting.find(({ tests }) => tests.test(name))?.seconds ?? 0;

export const portOf = (name: string) => sharedBy(name)?.port;

/** In seconds. Upstream's own limits let a test wait for many minutes for what will never come. */
export const limitOf = (name: string) => 180 + waitOf(name);

/** Runs each test once, with at most `jobs` at a time beside those that mostly wait. */
export function schedule<T>(names: string[], jobs: number, run: (name: string) => Promise<T>) {
  const [busy, others] = [pLimit(jobs), pLimit(jobs)];
  const turns = new Map(shared.map((thing) => [thing, pLimit(1)]));
  return Promise.all(
    names.map((name) => {
      const thing = sharedBy(name);
      const turn = thing && turns.get(thing);
      if (waitOf(name) > 0) return turn ? turn(run, name) : run(name);
      // The others queue apart, so that a test whose turn has come does not wait behind all of them.
      return (turn ?? others)(() => busy(run, name));
    }),
  );
}

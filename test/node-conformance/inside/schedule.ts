// Which tests may run together, and for how long.

import pLimit from "p-limit";

/** Each begins by removing the file of the node that the others write. */
const shareAFile = /HostPath/;

/** These watch a pod for minutes, by design. */
const waiting = [
  { seconds: 1800, tests: /cap back-off/ },
  { seconds: 480, tests: /back-off timer reset/ },
  { seconds: 240, tests: /\*not\* be restarted|monotonically/ },
];

const waitOf = (name: string) => waiting.find(({ tests }) => tests.test(name))?.seconds ?? 0;

/** In seconds. Upstream's own limits let a test wait for many minutes for what will never come. */
export const limitOf = (name: string) => 180 + waitOf(name);

/** Runs each test once, with at most `jobs` at a time beside those that mostly wait. */
export function schedule<T>(names: string[], jobs: number, run: (name: string) => Promise<T>) {
  const [busy, others, fileTurn] = [pLimit(jobs), pLimit(jobs), pLimit(1)];
  return Promise.all(
    names.map((name) => {
      if (waitOf(name) > 0) return run(name);
      // The others queue apart, so that a test whose turn has come does not wait behind all of them.
      return (shareAFile.test(name) ? fileTurn : others)(() => busy(run, name));
    }),
  );
}

import { onAbort } from "../../../async/abort.ts";
import { sleep } from "../../../async/time.ts";
import type { PodState } from "../pod-state.ts";
import type { PodRunner } from "../pod/pod-runner.ts";

const lookMs = 3000;
/** The rest is for what grows between two looks, and for what is no process of a pod. */
const safeShare = 0.9;
const mebibyte = 2 ** 20;

/** In MiB. */
export interface MemoryUse {
  used: number;
  requested: number;
}

/** The pod that is furthest beyond its request, if all together are beyond `room`. */
export function greediest<T extends MemoryUse>(pods: readonly T[], room: number): T | undefined {
  if (pods.reduce((sum, { used }) => sum + used, 0) <= room) return undefined;
  const beyond = pods.filter(({ used, requested }) => used > requested);
  return beyond.sort((a, b) => b.used - b.requested - (a.used - a.requested))[0];
}

/** Slurm holds a pool's pods to their allocation's memory together, and may end them all for one that takes too much. */
export class MemoryGuard {
  readonly #room: number;
  readonly #pods = new Map<PodRunner, number>();

  constructor(mebibytes: number) {
    this.#room = mebibytes * safeShare;
    void this.#keep();
  }

  cover(pod: PodState, runner: PodRunner, requested: number): void {
    if (pod.isEnding) return;
    this.#pods.set(runner, requested);
    onAbort(pod.ending, () => this.#pods.delete(runner));
  }

  async #keep(): Promise<never> {
    for (;;) {
      await sleep(lookMs);
      const uses: (MemoryUse & { runner: PodRunner })[] = [];
      for (const [runner, requested] of this.#pods) {
        const bytes = Object.values(await runner.usage()).reduce((sum, one) => sum + one.workingSetBytes, 0);
        uses.push({ runner, requested, used: Math.ceil(bytes / mebibyte) });
      }
      const pod = greediest(uses, this.#room);
      const message = `The pool's allocation was nearly out of memory. The pod used ${pod?.used} MiB, and had asked for ${pod?.requested} MiB.`;
      pod?.runner.evict({ cause: "limit", message });
    }
  }
}

import type { NodeUsage, Usage } from "./stats.ts";

/** The use of a node whose backend is shared with others, which is that of its pods. */
export class PodTotals {
  #cpuNanoseconds = 0;
  /** By pod and container. */
  #counted = new Map<string, number>();

  /** `uids` are the pods that run, measured or not: one that did not answer must not count twice when it next does. */
  add({ pods }: NodeUsage, uids: readonly string[]): Usage {
    const running = new Set(uids);
    const counted = new Map([...this.#counted].filter(([key]) => running.has(key.split("/")[0] ?? "")));
    let workingSetBytes = 0;
    for (const [uid, containers] of Object.entries(pods)) {
      for (const [name, usage] of Object.entries(containers)) {
        const before = counted.get(`${uid}/${name}`) ?? 0;
        this.#cpuNanoseconds += usage.cpuNanoseconds - (usage.cpuNanoseconds < before ? 0 : before);
        counted.set(`${uid}/${name}`, usage.cpuNanoseconds);
        workingSetBytes += usage.workingSetBytes;
      }
    }
    this.#counted = counted;
    return { time: Date.now(), cpuNanoseconds: this.#cpuNanoseconds, workingSetBytes };
  }
}

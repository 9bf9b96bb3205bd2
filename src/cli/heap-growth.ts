import { getHeapStatistics, setFlagsFromString } from "node:v8";

const largeBytes = 64 * 2 ** 20;
const lookEveryMs = 1000;

/**
 * V8 lets a heap grow to four times what is live, and nearly all of a large one here is cached pods. A small one is left
 * to V8: held as tightly, it would be collected for every few megabytes of a stream, which doubles the stream's cost.
 */
export function limitHeapGrowth(): void {
  let percent = 0;
  setInterval(() => {
    const wanted = getHeapStatistics().used_heap_size > largeBytes ? 30 : 0;
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${(percent = wanted)}`);
  }, lookEveryMs).unref();
}

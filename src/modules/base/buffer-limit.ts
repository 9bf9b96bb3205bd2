import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const lookEveryMs = 250;

/** V8 limits only a thread's heap. This tells when its Buffers, which lie outside that, have passed the same limit. */
export function watchBuffers(limitBytes: number, onExceeded: () => void): void {
  const isOver = (): boolean => getHeapStatistics().external_memory > limitBytes;
  let collect: (() => void) | undefined;
  setInterval(() => {
    if (!isOver()) return;
    if (!collect) setFlagsFromString("--expose-gc");
    collect ??= runInNewContext("gc") as () => void;
    // Garbage does not count. The Buffers that one collection finds are freed by the start of the next.
    collect();
    collect();
    if (isOver()) onExceeded();
  }, lookEveryMs).unref();
}

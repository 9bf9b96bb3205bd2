import type { Cluster } from "./cluster.ts";
import { eventually } from "./eventually.ts";

/** Longer than any of farlet's pauses between two tries, so that a loop shows. */
const quietMs = 12_000;

/** Questions and heartbeats. */
const harmless = /resource="(\w+reviews|leases)"|subresource="token"|resource="nodes".*subresource="status"/;

/** The API server's own count of each kind of write, refused ones too. */
async function writes(cluster: Cluster) {
  const lines = (await cluster.kubectl(["get", "--raw", "/metrics"])).split("\n");
  return lines.filter(
    (line) => /^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE\w*)"/.test(line) && !harmless.test(line),
  );
}

/** Resolves once nobody creates, changes or deletes anything in these clusters. Fails with the writes that go on. */
export async function comesToRest(clusters: Record<string, Cluster>) {
  let [before, changed, since] = [new Set<string>(), ["nothing was counted"], Infinity];
  async function look() {
    const counts = Object.entries(clusters).map(async ([name, one]) =>
      (await writes(one)).map((line) => `${name}: ${line}`),
    );
    const askedAt = performance.now();
    const now = (await Promise.all(counts)).flat();
    const news = now.filter((line) => !before.has(line));
    before = new Set(now);
    if (news.length > 0) [changed, since] = [news, performance.now()];
    return askedAt - since >= quietMs ? [] : changed;
  }
  await eventually(look, 120_000, 2000).toEqual([]);
}

// Sees pods become Running, or go, at the least cost to the cores that the contenders share with it.

import { once } from "node:events";
import { get } from "node:https";
import { Changes, inSeconds } from "../../src/async/changes.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { KubeClient } from "../../src/kube/client/client.ts";
import { versionIn } from "../../src/kube/client/metadata-answer.ts";

const patienceSeconds = 120;

/** The API server encodes an event once for all watchers of one format, so this is one that no contender watches in. */
const accept = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/** Notes the times from now on. `failures` end a wait. */
export async function observe(client: KubeClient, what: "Running" | "gone", failures: () => Promise<unknown>[]) {
  let { resourceVersion } = await client.list(resources.pods, { namespace: "kube-system" });
  const [fieldSelector, wanted] = what === "gone" ? ["", "DELETED"] : ["status.phase=Running", "ADDED"];
  const { pem } = await client.connection.credentials.get();
  const watching = new AbortController();
  const times: number[] = [];
  const changes = new Changes();

  async function watch() {
    const url = new URL(
      `/api/v1/pods?${new URLSearchParams({ watch: "true", resourceVersion, fieldSelector })}`,
      client.server,
    );
    const [body] = await once(
      get(url, { ...pem, agent: false, headers: { accept }, signal: watching.signal }),
      "response",
    );
    if (body.statusCode !== 200) throw new Error(`the observer's watch was answered with ${body.statusCode}`);
    let rest = Buffer.alloc(0);
    for await (const chunk of body) {
      // A frame is its length in four bytes, the event's type, and the object.
      for (rest = Buffer.concat([rest, chunk]); rest.length >= 4 && rest.length >= 4 + rest.readUInt32BE();) {
        const frame = rest.subarray(4, 4 + rest.readUInt32BE());
        rest = rest.subarray(4 + frame.length);
        resourceVersion = versionIn(frame.subarray(frame.indexOf("k8s\0")));
        if (frame.toString("latin1", 2, 2 + frame[1]) === wanted) times.push(performance.now());
      }
      changes.notify();
    }
  }
  const broken = (async () => {
    // The API server ends a watch that falls behind.
    for (;;) await watch();
  })();
  broken.catch(() => {});

  /** Gives up at the limit if there is one, and otherwise throws once the pods have stopped coming. */
  async function until(count: number, limitSeconds?: number) {
    const [asked, limit] = [performance.now(), limitSeconds && inSeconds(limitSeconds)];
    const deadline = () => limit ?? Math.max(asked, times.at(-1) ?? 0) + 1000 * patienceSeconds;
    await Promise.race([changes.until(() => times.length >= count, deadline), broken, ...failures()]);
    if (!limit && times.length < count)
      throw new Error(`${times.length} of ${count} pods are ${what}, and none came for ${patienceSeconds} s`);
  }
  return { times, until, stop: () => watching.abort() };
}

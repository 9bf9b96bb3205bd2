import { expect, test, vi } from "vitest";
import * as resources from "../../../src/kube/api/resources.ts";
import { Copies } from "../../../src/providers/cluster/copies/copies.ts";
import { Remote } from "../../../src/providers/cluster/remote/remote.ts";
import { silentLogger } from "../../../src/telemetry/log.ts";
import { cluster, uniqueName } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { clientOf } from "../../support/pods.ts";

test.for(["create", "update"] as const)(
  "a copy comes back, though its deletion is seen before the answer to its %s",
  async (verb, { onTestFinished }) => {
    const [client, namespace] = await Promise.all([clientOf(cluster), cluster.createNamespace("copies")]);
    const stop = new AbortController();
    onTestFinished(() => (stop.abort(), client.close()));
    const settings = { origin: uniqueName("origin"), scope: [namespace], id: undefined, unreachableAfterMs: 60_000 };
    const remote = new Remote({ ...settings, client, log: silentLogger, signal: stop.signal });
    const copies = new Copies(remote, resources.configMaps, { mayRemove: () => true });
    const ref = { namespace, name: "m" };
    await copies.synced;
    if (verb === "update") await copies.put(ref, { data: { a: "old" } });

    const write = client[verb].bind(client);
    vi.spyOn(client, verb).mockImplementationOnce(async (...args: Parameters<typeof write>) => {
      const answer = await write(...args);
      await eventually(() => copies.isEmpty).toBe(false);
      await client.delete(resources.configMaps, ref);
      await eventually(() => copies.isEmpty).toBe(true);
      return answer;
    });
    await copies.put(ref, { data: { a: "new" } });
    expect(client[verb]).toHaveBeenCalled();
    await eventually(() => client.find(resources.configMaps, ref)).toMatchObject({ data: { a: "new" } });
  },
);

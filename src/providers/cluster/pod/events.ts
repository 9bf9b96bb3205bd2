import { type Event, Informer, resources } from "../../../exports/kube.ts";
import { childController, type ProviderContext } from "../../../exports/sdk.ts";
import type { Remote } from "../remote/remote.ts";
import { inHomeTerms, inRemote } from "./facts.ts";
import type { OffloadedPod } from "./offloaded-pod.ts";

/** Repeats the events of a remote namespace's pods at home. Gives the function that ends this. */
export function relayEvents(
  remote: Remote,
  namespace: string,
  podNamed: (name: string) => OffloadedPod | undefined,
  record: ProviderContext["event"],
): () => void {
  const stop = childController(remote.signal);
  const repeats = ({ count, series }: Event): number => series?.count ?? count ?? 1;
  const informer: Informer<Event> = new Informer(remote.client, resources.events, {
    namespace,
    // The pod at home has its own.
    fieldSelector: "involvedObject.kind=Pod,reason!=Scheduled",
    log: remote.log,
    transform: ({ involvedObject, type, reason, message, count, series }) => ({
      metadata: {},
      involvedObject,
      type,
      reason,
      message,
      count,
      series,
    }),
    onChange(event, previous): void {
      const { involvedObject, type, reason = "", message = "" } = event;
      const { uid, home, there, isNew } = podNamed(involvedObject.name ?? "") ?? {};
      if (!uid || !home || !there || there.metadata.uid !== involvedObject.uid) return;
      // What was there at the start has been told by the farlet before us.
      if (!(informer.hasSynced || isNew) || (previous && repeats(event) <= repeats(previous))) return;
      const container = /\{(.+)\}$/.exec(involvedObject.fieldPath ?? "")?.[1];
      record(uid, {
        type: type === "Warning" ? type : "Normal",
        reason,
        message: (reason === "FailedScheduling" ? inRemote : "") + inHomeTerms(message, home, there.metadata),
        container,
      });
    },
  });
  void informer.run(stop.signal);
  return () => stop.abort();
}

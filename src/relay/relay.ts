/** Takes the API server's calls for farlets that it cannot dial. It runs on a real node's network, with no privilege. */

import { Changes, inSeconds } from "../async/changes.ts";
import { sleep } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { hostOf } from "../host/dial.ts";
import { mutatingWebhookConfigurations, nodes } from "../kube/api/resources.ts";
import type { KubeObject, MutatingWebhookConfiguration, Node } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { right } from "../kube/client/rights.ts";
import { Informer } from "../kube/runtime/informer.ts";
import type { Logger } from "../telemetry/log.ts";
import { defaultHeartbeat, endpointOf, relayedPorts, relayPort, sessionLabel, type Endpoint } from "./protocol.ts";
import { Sessions } from "./sessions.ts";
import { Switchboard, type Claim } from "./switchboard.ts";

export const relayRights = [right(nodes, "list watch"), right(mutatingWebhookConfigurations, "list watch")];

/** Another program may give up a port without a word. */
const reviewSeconds = 30;
/** Changes that come together share one pass. */
const gatherMs = 20;

function endpointPartOf({ metadata, status }: Node): Node {
  const { addresses, daemonEndpoints } = status ?? {};
  return { metadata: { ...metadata, annotations: {} }, status: { addresses, daemonEndpoints } };
}

function oldestFirst(all: readonly Node[]): Node[] {
  const since = ({ metadata }: Node): number => Date.parse(metadata?.creationTimestamp ?? "");
  return all.toSorted((a, b) => since(a) - since(b));
}

function webhookEndpointOf({ webhooks }: MutatingWebhookConfiguration): Endpoint | undefined {
  const url = webhooks?.[0]?.clientConfig.url ?? "";
  return URL.canParse(url) ? { address: hostOf(new URL(url)), port: Number(new URL(url).port) } : undefined;
}

/** Runs until the signal aborts. */
export async function runRelay(client: KubeClient, address: string, log: Logger, signal: AbortSignal): Promise<void> {
  const changes = new Changes();
  let isDue = false;
  const onChange = (): void => {
    isDue = true;
    changes.notify();
  };
  const labelled = { labelSelector: sessionLabel, log, onChange, onDelete: onChange };
  const ofNodes = new Informer(client, nodes, { ...labelled, transform: endpointPartOf });
  const ofWebhooks = new Informer(client, mutatingWebhookConfigurations, labelled);
  const switchboard = new Switchboard(address, relayedPorts, log);
  const sessions = new Sessions(address, defaultHeartbeat, ({ owners, peer }, cause) => {
    if (owners.size === 0) return;
    log.warn({ peer, error: cause }, "lost a farlet");
    onChange();
  });

  function claims(): Claim[] {
    const claim = (kind: "nodes" | "webhooks", { metadata }: KubeObject, shown: Endpoint | undefined): Claim => ({
      owner: `${kind}/${metadata?.name}`,
      session: sessions.get(metadata?.labels?.[sessionLabel]),
      shown,
    });
    return [
      ...oldestFirst(ofNodes.values()).map((node) => claim("nodes", node, endpointOf(node))),
      ...ofWebhooks.values().map((registration) => claim("webhooks", registration, webhookEndpointOf(registration))),
    ];
  }

  await Promise.all([ofNodes, ofWebhooks].map((informer) => Promise.race([informer.synced, informer.run(signal)])));
  try {
    await sessions.listen(relayPort);
    log.info({ address }, "ready");
    while (!signal.aborted) {
      isDue = false;
      await switchboard.follow(claims()).catch((error) => log.warn({ error: messageOf(error) }, "cannot open a port"));
      await changes.until(() => isDue, inSeconds(reviewSeconds), signal);
      await sleep(gatherMs, signal);
    }
  } finally {
    await Promise.all([switchboard.follow([]), sessions.close()]);
  }
}

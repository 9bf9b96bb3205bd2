import { createHmac } from "node:crypto";
import type { KubeObject } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { Informer } from "../kube/runtime/informer.ts";
import type { ControllerWebhook } from "../sdk/controller-webhook.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Hook } from "./registration.ts";
import type { Webhook } from "./webhook-server.ts";

/** How long an unreachable farlet delays a request. */
const timeoutSeconds = 5;

/** The webhooks that controllers bring. They have effects, so their paths hold a secret that only the registration tells. */
export class ControllerWebhooks {
  readonly served: Webhook[];
  readonly #webhooks: readonly ControllerWebhook[];
  readonly #secret: string;
  readonly #watches = new Map<ControllerWebhook, Informer<KubeObject>>();

  /** `onChange` is called when `hooks` may have changed. */
  constructor(
    webhooks: readonly ControllerWebhook[],
    { client, log }: { client: KubeClient; log: Logger },
    privateKey: string,
    onChange: () => void,
  ) {
    this.#webhooks = webhooks;
    this.#secret = createHmac("sha256", privateKey).update("webhook paths").digest("hex");
    this.served = webhooks.map((webhook) => ({
      path: this.#pathOf(webhook),
      deadlineMs: timeoutSeconds * 1000 - 500,
      answer: (review, signal) => webhook.review(review, client, signal),
    }));
    for (const webhook of webhooks) {
      if (!webhook.inNamespacesOf) continue;
      const informer = new Informer(client, webhook.inNamespacesOf, {
        log,
        transform: () => ({}),
        onChange: (_, previous) => previous ?? onChange(),
        onDelete: onChange,
      });
      this.#watches.set(webhook, informer);
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(Array.from(this.#watches.values(), (informer) => informer.run(signal)));
  }

  async hooks(): Promise<Hook[]> {
    await Promise.all(Array.from(this.#watches.values(), ({ synced }) => synced));
    return this.#webhooks.flatMap((webhook): Hook | [] => {
      const { name, resource, subresource, operations, matchLabels, matchConditions = {} } = webhook;
      const objects = this.#watches.get(webhook)?.values();
      if (objects?.length === 0) return [];
      const values = objects && [...new Set(objects.map(({ metadata }) => metadata?.namespace ?? ""))].sort();
      const [version = "", group = ""] = resource.apiVersion.split("/").reverse();
      const resources = [subresource ? `${resource.plural}/${subresource}` : resource.plural];
      return {
        name,
        path: this.#pathOf(webhook),
        rules: [{ apiGroups: [group], apiVersions: [version], operations, resources, scope: "Namespaced" }],
        namespaceSelector: values && {
          matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "In", values }],
        },
        objectSelector: matchLabels && { matchLabels },
        matchConditions: Object.entries(matchConditions).map(([key, expression]) => ({ name: key, expression })),
        sideEffects: "NoneOnDryRun",
        reinvocationPolicy: "Never",
        failurePolicy: "Ignore",
        timeoutSeconds,
      };
    });
  }

  #pathOf({ name }: ControllerWebhook): string {
    return `/${name}/${this.#secret}`;
  }
}

import { isPeered, type ProviderConfig } from "../config/config.ts";
import { sameJson, sameMap } from "../kube/api/equality.ts";
import { ignoreNotFound } from "../kube/api/errors.ts";
import { asLabelValue } from "../kube/api/names.ts";
import { managedByFarlet } from "../kube/api/owners.ts";
import { mutatingWebhookConfigurations } from "../kube/api/resources.ts";
import type { MutatingWebhookConfiguration } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";
import { namespaceLabel } from "./destination.ts";
import { timeoutSeconds } from "./webhook-server.ts";

type Stored = NonNullable<MutatingWebhookConfiguration["webhooks"]>[number];

/** One webhook of a registration. It sets each field that the API server would default, so that what is stored compares equal. */
export type Hook = Omit<Stored, "clientConfig" | "admissionReviewVersions" | "matchPolicy" | "rules"> & {
  path: string;
  rules: (Record<"apiGroups" | "apiVersions" | "operations" | "resources", readonly string[]> & { scope: string })[];
};

export interface Registration {
  name: string;
  /** With no path. */
  origin: string;
  /** In PEM. */
  authority: string;
  hooks: Hook[];
  /** Beside those that it has. */
  labels?: Record<string, string>;
}

/** Only replicas of one farlet have one node. A name from the state folder would leave a dead registration if that were lost. */
export function registrationName(providers: readonly ProviderConfig[]): string {
  // Peered entries come and go while it runs.
  const first = providers.find((entry) => !isPeered(entry));
  return first ? `farlet-${asLabelValue(first.node)}` : "farlet";
}

/** `destinations` are the values of the namespaces' label. Those of other farlets are not among them. */
export function placementHook(resource: string, destinations: string[], failurePolicy: string): Hook {
  return {
    name: resource,
    path: `/${resource}`,
    rules: [
      { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: [resource], scope: "Namespaced" },
    ],
    namespaceSelector: { matchExpressions: [{ key: namespaceLabel, operator: "In", values: destinations }] },
    sideEffects: "None",
    reinvocationPolicy: "IfNeeded",
    failurePolicy,
    timeoutSeconds,
  };
}

function webhooksOf({ origin, authority, hooks }: Registration): Stored[] {
  return hooks.map(({ name, path, ...hook }) => ({
    ...hook,
    name: `${name}.farlet.io`,
    clientConfig: { url: origin + path, caBundle: Buffer.from(authority).toString("base64") },
    admissionReviewVersions: ["v1"],
    matchPolicy: "Equivalent",
  }));
}

export async function keepRegistration(
  client: KubeClient,
  stored: MutatingWebhookConfiguration | undefined,
  registration: Registration,
  signal: AbortSignal,
): Promise<void> {
  const webhooks = webhooksOf(registration);
  if (!stored) {
    const metadata = { name: registration.name, labels: { ...managedByFarlet, ...registration.labels } };
    await client.createByName(mutatingWebhookConfigurations, { metadata, webhooks }, { signal });
    return;
  }
  const labels = { ...stored.metadata?.labels, ...registration.labels };
  if (!sameJson(stored.webhooks ?? [], webhooks) || !sameMap(stored.metadata?.labels, labels)) {
    const metadata = { ...stored.metadata, labels };
    await client.update(mutatingWebhookConfigurations, { ...stored, metadata, webhooks }, { signal });
  }
}

/** One that trusts another authority has been taken over by another farlet, and stays. */
export async function removeRegistration(
  client: KubeClient,
  { name, authority }: Pick<Registration, "name" | "authority">,
  signal: AbortSignal,
): Promise<void> {
  const stored = await client.find(mutatingWebhookConfigurations, { name }, { signal });
  if (stored?.webhooks?.[0]?.clientConfig.caBundle !== Buffer.from(authority).toString("base64")) return;
  await client
    .delete(mutatingWebhookConfigurations, { name }, { uid: stored.metadata?.uid, signal })
    .catch(ignoreNotFound);
}

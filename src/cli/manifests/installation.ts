import { registrationName } from "../../admission/registration.ts";
import { rightsOf } from "../../app/rights.ts";
import type { Config } from "../../config/config.ts";
import type { KubeObject } from "../../kube/api/types.ts";
import { rolesFor } from "../../kube/client/rights.ts";
import { deploymentObjects } from "./deployment.ts";
import type { ManifestsOptions } from "./grammar.ts";

export function definitionsOf(parts: readonly { crds?: readonly object[] }[]): KubeObject[] {
  return [...new Set(parts)].flatMap(({ crds = [] }) => crds);
}

export function definitionsFor({ providers, controllers }: Config): KubeObject[] {
  return definitionsOf([
    ...providers.map(({ provider }) => provider),
    ...controllers.map(({ controller }) => controller),
  ]);
}

export function accountObjects(account: { namespace: string; name: string }): KubeObject[] {
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: account.namespace } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
  ];
}

/** Why this configuration cannot run in a pod, if so. */
export function whyOnHost({ providers, storage }: Config): string | undefined {
  const bound = providers.find(({ provider }) => provider.onHost);
  return bound ? `the provider ${bound.provider.type} runs on its host` : storage && "storage is a folder of a host";
}

/** All that the configuration needs in its cluster, in an order in which it can be applied. */
export function installation(
  config: Config,
  options: Pick<ManifestsOptions, "namespace" | "name" | "image" | "replicas" | "deployment">,
): KubeObject[] {
  const { namespace, name } = options;
  // farlet fills it in with its address and authority. It is here so that removing the installation removes it too.
  const registration = {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: registrationName(config.providers) },
  };
  return [
    ...definitionsFor(config),
    ...accountObjects({ namespace, name }),
    ...rolesFor(rightsOf(config), { namespace, name }, `${namespace}:${name}`),
    ...(config.admission ? [registration] : []),
    ...(options.deployment && !whyOnHost(config) ? deploymentObjects(config, options) : []),
  ];
}

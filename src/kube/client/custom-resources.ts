import { sleep } from "../../async/time.ts";
import { messageOf } from "../../data/errors.ts";
import { ApiError, isConflict } from "../api/errors.ts";
import type { Schema } from "../api/openapi.ts";
import type { Resource } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import type { KubeClient } from "./client.ts";

export interface CustomResourceDefinition extends KubeObject {
  spec: { group: string; names: { kind: string; plural: string }; versions: { name: string }[] };
}

export interface KindOptions {
  description: string;
  shortNames?: string[];
  properties: Record<string, Schema>;
  required?: string[];
  subresources?: object;
  /** CEL rules about the whole object. */
  validations?: object[];
  columns: [name: string, type: string, jsonPath: string][];
}

export const definitions: Resource<CustomResourceDefinition> = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
  namespaced: false,
};

/** A kind of our own: where it is served, and the definition that makes it so. */
export interface CustomResource<T> extends Resource<T> {
  definition: CustomResourceDefinition;
}

export function defineKind<T>(resource: Resource<T>, options: KindOptions): CustomResource<T> {
  const { kind, plural, namespaced } = resource;
  const { description, shortNames, properties, required, subresources = { status: {} } } = options;
  const [group = "", version = ""] = resource.apiVersion.split("/");
  const columns = [...options.columns, ["Age", "date", ".metadata.creationTimestamp"]];
  const served = {
    name: version,
    served: true,
    storage: true,
    subresources,
    additionalPrinterColumns: columns.map(([name, type, jsonPath]) => ({ name, type, jsonPath })),
    schema: {
      openAPIV3Schema: {
        type: "object",
        description,
        required,
        properties,
        "x-kubernetes-validations": options.validations,
      },
    },
  };
  const names = { kind, plural, singular: kind.toLowerCase(), listKind: `${kind}List`, shortNames };
  const definition = {
    apiVersion: definitions.apiVersion,
    kind: definitions.kind,
    metadata: { name: `${plural}.${group}` },
    spec: { group, names, scope: namespaced ? "Namespaced" : "Cluster", versions: [served] },
  };
  return { ...resource, definition };
}

export function isServed(client: KubeClient, kind: Resource<KubeObject>, signal: AbortSignal): Promise<boolean> {
  return client.list(kind, { fieldSelector: "metadata.name=-", signal }).then(
    () => true,
    (error: unknown) => (error instanceof ApiError && error.code === 404 ? false : Promise.reject(error as Error)),
  );
}

/** Resolves once the kind is served. A definition that is missing is made, and one that exists is never changed. */
export async function requireKind(
  client: KubeClient,
  kind: CustomResource<KubeObject>,
  signal: AbortSignal,
): Promise<void> {
  if (await isServed(client, kind, signal)) return;
  const advice = "run: farlet manifests --crds | kubectl apply --server-side -f -";
  await client.create(definitions, kind.definition, { signal }).catch((error: unknown) => {
    if (isConflict(error)) return;
    throw new Error(`the cluster lacks the kind ${kind.kind} (${messageOf(error)}); ${advice}`, { cause: error });
  });
  for (let attempt = 0; !(await isServed(client, kind, signal)); attempt++) {
    if (attempt === 300) throw new Error(`the cluster does not serve ${kind.kind} in ${kind.apiVersion}; ${advice}`);
    await sleep(100, signal);
  }
}

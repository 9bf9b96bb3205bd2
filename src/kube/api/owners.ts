import type { Resource } from "./resources.ts";
import type { KubeObject, ObjectReference, OwnerReference } from "./types.ts";

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata?.ownerReferences?.find(({ controller }) => controller);
}

export function isControlledBy(object: KubeObject, owner: KubeObject): boolean {
  return controllerOf(object)?.uid === (owner.metadata?.uid ?? "");
}

export function referenceTo({ apiVersion, kind }: Resource<unknown>, { metadata }: KubeObject): OwnerReference {
  return { apiVersion, kind, name: metadata?.name ?? "", uid: metadata?.uid ?? "" };
}

/** What an event names as its object. */
export function objectReference(resource: Resource<unknown>, object: KubeObject): ObjectReference {
  return { ...referenceTo(resource, object), namespace: object.metadata?.namespace };
}

export function controllerReference(resource: Resource<unknown>, owner: KubeObject): OwnerReference {
  return { ...referenceTo(resource, owner), controller: true, blockOwnerDeletion: true };
}

/** Labels what farlet makes for itself, so that one selector finds it all. */
export const managedByFarlet = { "app.kubernetes.io/managed-by": "farlet" };

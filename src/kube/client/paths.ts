import type { Resource } from "../api/resources.ts";

/** Across all namespaces if none is given. */
export function collectionPath(resource: Resource<unknown>, namespace: string | undefined): string {
  const root = resource.apiVersion.includes("/") ? "/apis" : "/api";
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : "";
  return `${root}/${resource.apiVersion}${scope}/${resource.plural}`;
}

export function objectPath(
  resource: Resource<unknown>,
  { namespace, name }: { namespace?: string; name?: string } = {},
  subresource?: string,
): string {
  if (!name) throw new Error(`the ${resource.kind} has no name`);
  if (resource.namespaced && !namespace) throw new Error(`the ${resource.kind} "${name}" has no namespace`);
  return `${collectionPath(resource, namespace)}/${segment(name)}${subresource ? `/${subresource.split("/").map(segment).join("/")}` : ""}`;
}

export type Parameters = Record<string, string | number | readonly string[] | undefined>;

/** Leaves out what is unset or empty. A list is given whole, by repeating its key. */
export function query(parameters: Parameters): string {
  const pairs = Object.entries(parameters).flatMap(([key, value]) =>
    (value ? [value].flat() : []).map((one) => `${key}=${encodeURIComponent(one)}`),
  );
  return pairs.length === 0 ? "" : `?${pairs.join("&")}`;
}

/** The server decodes a path before it routes, so no escape keeps these from naming something else. */
function segment(name: string): string {
  if (name === "." || name === ".." || name.includes("/")) throw new Error(`"${name}" cannot be the name of an object`);
  return encodeURIComponent(name);
}

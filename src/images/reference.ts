import { isIPv4, isIPv6 } from "node:net";

/** An image's name, in the form that containerd keeps. */
export interface Reference {
  /** A host, with its port if it names one. */
  registry: string;
  /** The repository within the registry, such as `library/busybox`. */
  path: string;
  /** `registry/path`. */
  repository: string;
  /** `:tag` or `@digest`. A digest makes a tag beside it void. */
  suffix: string;
  digest?: string;
  /** `repository` and `suffix`. */
  name: string;
}

const label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
const registryPattern = new RegExp(`^(?:${label}(?:\\.${label})*|\\[[a-fA-F0-9:]+\\])(?::\\d+)?$`);
const componentPattern = /^[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*$/;
const tagPattern = /^\w[\w.-]{0,127}$/;
const digestPattern = /^(?:sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128})$/;
const longestPath = 255;
const longestText = 1024;
const invalid = "invalid reference format";

/** Throws with the cause. What it accepts starts with a host, and holds nothing that a shell or a parser would act on. */
export function parseReference(given: string): Reference {
  // Apptainer's ways to name what is in a registry. The manifest tells which kind it is.
  const text = given.replace(/^(?:docker|oras):\/\//, "");
  if (text.length > longestText) throw new Error(`${invalid}: it is longer than ${longestText} characters`);
  if (/^[a-f0-9]{64}$/.test(text)) throw new Error(`${invalid}: 64 hexadecimal digits are an id, not a name`);
  const [named, digest] = cut(text, text.indexOf("@"));
  const colon = named.lastIndexOf(":");
  const [untagged, tag] = cut(named, colon > named.lastIndexOf("/") ? colon : -1);
  const { registry, path } = splitRegistry(untagged);

  if (!registryPattern.test(registry) || (tag !== undefined && !tagPattern.test(tag))) throw new Error(invalid);
  if (path !== path.toLowerCase()) throw new Error(`${invalid}: repository name (${path}) must be lowercase`);
  if (!path.split("/").every((component) => componentPattern.test(component))) throw new Error(invalid);
  if (path.length > longestPath) throw new Error(`repository name must not be more than ${longestPath} characters`);
  if (digest !== undefined && !digestPattern.test(digest)) throw new Error(`${invalid}: the digest is malformed`);

  const repository = `${registry}/${path}`;
  const suffix = digest === undefined ? `:${tag ?? "latest"}` : `@${digest}`;
  return { registry, path, repository, suffix, digest, name: repository + suffix };
}

function cut(text: string, at: number): [string, string | undefined] {
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

function splitRegistry(name: string): { registry: string; path: string } {
  const [first, rest] = cut(name, name.indexOf("/"));
  const isHost = rest !== undefined && (first === "localhost" || /[.:A-Z]/.test(first));
  const registry = isHost && first !== "index.docker.io" ? first : "docker.io";
  const path = isHost ? rest : name;
  return { registry, path: registry === "docker.io" && !path.includes("/") ? `library/${path}` : path };
}

/** Splits `host[:port]`. An IPv6 address keeps its brackets. */
export function splitPort(registry: string): { host: string; port: string } {
  const colon = registry.lastIndexOf(":");
  const [host, port = ""] = cut(registry, colon > registry.lastIndexOf("]") ? colon : -1);
  return { host, port };
}

/** Whether a registry may speak plain HTTP. An entry of `insecure` without a port stands for every port. */
export function allowsHttp(registry: string, insecure: readonly string[]): boolean {
  const address = registry.toLowerCase();
  const { host } = splitPort(address);
  if (host === "localhost" || (isIPv4(host) && host.startsWith("127."))) return true;
  if (isIPv6(host.slice(1, -1)) && /^\[[0:]+:0*1\]$/.test(host)) return true;
  return insecure.some((entry) => [address, host].includes(entry.toLowerCase()));
}

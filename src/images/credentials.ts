import type { Secret } from "../kube/api/types.ts";
import { type Reference, splitPort } from "./reference.ts";

export interface Login {
  username: string;
  password: string;
}

export interface Keyring {
  /** In the order in which to try them. */
  logins: Login[];
  /** The names of the Secrets that could not be read. */
  unreadable: string[];
}

const mostLogins = 16;

/** The logins that apply to an image, by the kubelet's rules: the most specific key first, then the pod's order. */
export function loginsFor(reference: Reference, secrets: readonly Secret[]): Keyring {
  const entries: { scope: string; login: Login }[] = [];
  const unreadable: string[] = [];
  for (const secret of secrets) {
    try {
      entries.push(
        ...Object.entries(authsOf(secret)).map(([key, auth]) => ({ scope: scopeOf(key), login: loginOf(auth) })),
      );
    } catch {
      // The parser's own message would quote the Secret.
      unreadable.push(secret.metadata?.name ?? "");
    }
  }
  // Docker leaves an empty entry where a credential helper holds the login.
  const usable = entries.filter(({ login }) => login.username !== "" || login.password !== "");
  let found = usable.filter(({ scope }) => covers(scope, reference));
  if (found.length === 0 && reference.registry === "docker.io") {
    found = usable.filter(({ scope }) => scope === "index.docker.io");
  }
  found.sort((a, b) => Number(a.scope < b.scope) - Number(a.scope > b.scope));
  const distinct = new Map(found.map(({ login }) => [JSON.stringify(login), login]));
  return { logins: [...distinct.values()].slice(0, mostLogins), unreadable };
}

function authsOf({ type, data }: Secret): Record<string, unknown> {
  if (type === "kubernetes.io/dockerconfigjson") return objectOf(decode(data?.[".dockerconfigjson"])["auths"] ?? {});
  return type === "kubernetes.io/dockercfg" ? decode(data?.[".dockercfg"]) : {};
}

function decode(base64 = ""): Record<string, unknown> {
  return objectOf(JSON.parse(new TextDecoder().decode(Buffer.from(base64, "base64"))));
}

/** Go reads the names of JSON fields without regard to case, and hosts have none. Paths of images are in lower case. */
function objectOf(value: unknown): Record<string, unknown> {
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw new Error("not an object");
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key.toLowerCase(), field]));
}

function loginOf(entry: unknown): Login {
  const fields = objectOf(entry);
  let [username, password] = [textOf(fields["username"]), textOf(fields["password"])];
  const auth = textOf(fields["auth"]);
  if (auth !== "") {
    // `echo name:password | base64` includes the end of the line.
    const pair = Buffer.from(auth, "base64")
      .toString()
      .replace(/\r?\n$/, "");
    const colon = pair.indexOf(":");
    if (colon < 0) throw new Error("not a name and a password");
    [username, password] = [textOf(pair.slice(0, colon)), textOf(pair.slice(colon + 1))];
  }
  return { username, password };
}

function textOf(value: unknown): string {
  const text = value ?? "";
  if (typeof text !== "string" || text.includes("\0")) throw new Error("not text");
  return text;
}

/** `host[:port][/path]`, without the scheme and the API version that `docker login` may have written. */
function scopeOf(key: string): string {
  return key
    .trim()
    .replace(/^https?:\/\//, "")
    .replace(/^([^/]*)\/v[12]\//, "$1/")
    .replace(/^([^/]*)\/$/, "$1");
}

function covers(scope: string, { registry, path }: Reference): boolean {
  const [address = "", ...prefix] = scope.split("/");
  const [wanted, actual] = [splitPort(address), splitPort(registry.toLowerCase())];
  const [patterns, labels] = [wanted.host.split("."), actual.host.split(".")];
  return (
    wanted.port === actual.port &&
    path.startsWith(prefix.join("/")) &&
    patterns.length === labels.length &&
    patterns.every((pattern, index) => matches(pattern, labels[index] ?? ""))
  );
}

/** `*` stands for any part of one label. No regular expression: a pod's author could make one take for ever. */
function matches(pattern: string, label: string): boolean {
  const [first = "", ...parts] = pattern.split("*");
  const last = parts.pop();
  if (last === undefined) return pattern === label;
  if (!label.startsWith(first)) return false;
  let from = first.length;
  for (const part of parts) {
    const at = label.indexOf(part, from);
    if (at < 0) return false;
    from = at + part.length;
  }
  return label.slice(from).endsWith(last);
}

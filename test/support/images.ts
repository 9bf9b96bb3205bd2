// A real registry on loopback, and images that are made here from Debian's static busybox.
import { debianProgram } from "../../conformance/images/debian.js";
import { busyboxConfig, busyboxFiles, makeImage, suiteImages } from "../../conformance/images/image.js";
import { pushImage, serveRegistry } from "../../conformance/images/registry.js";
import { cacheDir } from "../../src/dev/programs/cache.ts";

export interface TestImage {
  /** Laid over `{ Cmd: ["sh"], Env: ["PATH=/bin"] }`. A key set to undefined removes that default. */
  config?: {
    Entrypoint?: string[];
    Cmd?: string[];
    Env?: string[];
    WorkingDir?: string;
    User?: string;
    StopSignal?: string;
  };
  /** A path that ends in a slash is a folder, and `link` makes a symbolic link. */
  files?: Record<string, string | { content?: string | Uint8Array; mode?: number; link?: string }>;
  /** Default: true. */
  busybox?: boolean;
}

export interface RegistryOptions {
  /** Names and passwords. With them, the registry refuses everybody else. */
  users?: Record<string, string>;
  /** Where to listen, with or without a port. Default: a free port of 127.0.0.1. */
  host?: string;
}

export type Registry = Awaited<ReturnType<typeof startRegistry>>;

export async function startRegistry({ users, host = "127.0.0.1" }: RegistryOptions = {}) {
  const cache = cacheDir(process.env);
  const [program, busyboxProgram] = await Promise.all([
    debianProgram(cache, "docker-registry", "docker-registry"),
    debianProgram(cache, "busybox-static", "busybox"),
  ]);
  const registry = await serveRegistry(program, {
    address: /:\d+$/.test(host) ? host : `${host}:0`,
    htpasswd: users && (await htpasswdOf(users)),
  });
  const [login] = Object.entries(users ?? {});
  const headers = login ? { authorization: `Basic ${Buffer.from(login.join(":")).toString("base64")}` } : {};
  return {
    host: registry.host as string,
    /** Such as "GET /v2/repo/manifests/tag", those of `push` included. Each shows just after it is answered. */
    requests: registry.requests as () => string[],
    stop: registry.stop as () => Promise<void>,
    push(name: string, { config, files, busybox = true }: TestImage = {}) {
      const content = { ...(busybox && busyboxFiles(busyboxProgram)), ...files };
      const image = makeImage({ ...busyboxConfig, ...config }, content);
      return pushImage(registry.host, name, image, headers) as Promise<{ reference: string; digest: string }>;
    },
  };
}

/** The references that the conformance suite takes as IMAGE and IMAGE2. */
export async function conformanceImages(registry: Registry) {
  const [first, second] = await Promise.all(
    Object.entries(suiteImages).map(([name, files]) => registry.push(name, { files })),
  );
  return { image: first.reference, image2: second.reference };
}

export async function apptainerPath(): Promise<string> {
  const { findApptainer } = await import("../../src/dev/apptainer.ts");
  return findApptainer({});
}

async function htpasswdOf(users: Record<string, string>) {
  const { hashSync } = await import("bcryptjs");
  return Object.entries(users)
    .map(([user, password]) => `${user}:${hashSync(password, 4)}\n`)
    .join("");
}

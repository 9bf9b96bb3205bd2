// A real registry on loopback, and images that are made here from Debian's static busybox.

import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { busyboxConfig, busyboxFiles, digestOf, makeImage, suiteImages } from "../../conformance/images/image.js";
import { pushImage, serveRegistry } from "../../conformance/images/registry.js";
import { debianProgram } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";

export interface TestImage {
  /** Laid over `{ Cmd: ["sh"], Env: ["PATH=/bin"] }`. A key set to undefined removes that default. */
  config?: {
    Entrypoint?: string[];
    Cmd?: string[];
    Env?: string[];
    WorkingDir?: string;
    User?: string;
    StopSignal?: string;
    Volumes?: Record<string, object>;
  };
  /** A path that ends in a slash is a folder, and `link` makes a symbolic link. */
  files?: Record<
    string,
    string | { content?: string | Uint8Array; mode?: number; link?: string; uid?: number; gid?: number }
  >;
  /** Further layers, the lowest first. `.wh.NAME` removes a file of a lower one. */
  layers?: NonNullable<TestImage["files"]>[];
  /** Docker's media types in place of OCI's. */
  docker?: boolean;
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

export const registryProgram = () => debianProgram(cacheDir(process.env), "docker-registry", "docker-registry");

export async function startRegistry({ users, host = "127.0.0.1" }: RegistryOptions = {}) {
  const cache = cacheDir(process.env);
  const [program, busyboxProgram] = await Promise.all([
    registryProgram(),
    debianProgram(cache, "busybox-static", "busybox"),
  ]);
  const registry = await serveRegistry(program, {
    address: /:\d+$/.test(host) ? host : `${host}:0`,
    htpasswd: users && (await htpasswdOf(users)),
  });
  const [login] = Object.entries(users ?? {});
  const headers = login ? { authorization: `Basic ${Buffer.from(login.join(":")).toString("base64")}` } : {};
  // The registry empties and rewrites its record of whatever it is sent a second time, and fails whoever reads that
  // meanwhile. So nothing is sent twice: a repository gets each blob once, and each tag has a manifest of its own.
  const [sent, tags] = [new Set<string>(), new Map<string, { reference: string; digest: string }>()];
  let turn: Promise<unknown> = Promise.resolve();
  function upload(name: string, { manifest, blobs }: { manifest: object; blobs: Buffer[] }, twin = name) {
    const keyOf = (blob: Buffer) => `${name.split(":")[0]}@${digestOf(blob)}`;
    const named = { ...manifest, annotations: { "org.opencontainers.image.ref.name": twin.split(":")[1] ?? "latest" } };
    const pushed = turn.then(async () => {
      if (tags.get(name)?.digest !== digestOf(JSON.stringify(named))) {
        const missing = blobs.filter((blob) => !sent.has(keyOf(blob)));
        tags.set(name, await pushImage(registry.host, name, { manifest: named, blobs: missing }, headers));
        for (const blob of missing) sent.add(keyOf(blob));
      }
      return { ...tags.get(name)!, size: JSON.stringify(named).length };
    });
    turn = pushed.catch(() => {});
    return pushed;
  }
  const build = ({ busybox = true, files, ...rest }: TestImage, architecture?: string) =>
    stack({ ...rest, files: { ...(busybox && busyboxFiles(busyboxProgram)), ...files } }, architecture);
  return {
    host: registry.host as string,
    storage: registry.storage as string,
    /** Such as "GET /v2/repo/manifests/tag", those of `push` included. Each shows just after it is answered. */
    requests: registry.requests as () => string[],
    stop: registry.stop as () => Promise<void>,
    push: (name: string, image: TestImage = {}) => upload(name, build(image)),
    /** A second tag for the digest that `push(twin, image)` gave. Nothing may pull that meanwhile. */
    pushTwin: (name: string, twin: string, image: TestImage) => upload(name, build(image), twin),
    /** An image of layers as they are given, each with the digest that it claims for its content. */
    pushLayers: (name: string, layers: Layer[]) => upload(name, imageOf(layers, { config: busyboxConfig })),
    /** One tag for an image of each architecture, named as Go does, with any `/variant`. */
    async pushPlatforms(name: string, images: Record<string, TestImage>) {
      const manifests = [];
      for (const [platform, image] of Object.entries(images)) {
        const [architecture, variant] = platform.split("/");
        const built = build(image, architecture);
        const { digest, size } = await upload(`${name}-${platform.replace("/", "-")}`, built);
        const { mediaType } = built.manifest;
        manifests.push({ mediaType, digest, size, platform: { os: "linux", architecture, variant } });
      }
      const mediaType = "application/vnd.oci.image.index.v1+json";
      return upload(name, { manifest: { schemaVersion: 2, mediaType, manifests }, blobs: [] });
    },
  };
}

/** A program with the libraries that it needs, as files of an image. Those in `libraryFolder` go to /usr/lib. */
export function withLibraries(place: string, program: string, libraryFolder = "/none") {
  const { stdout } = spawnSync("ldd", [program], {
    encoding: "utf8",
    env: { ...process.env, LD_LIBRARY_PATH: libraryFolder },
  });
  const libraries = (stdout.match(/\/\S+/g) ?? []).map((path) => [path.replace(libraryFolder, "/usr/lib"), path]);
  return Object.fromEntries(
    [[place, program], ...libraries].map(([to, from]) => [to, { content: readFileSync(from), mode: 0o755 }]),
  );
}

const ociTypes = {
  manifest: "application/vnd.oci.image.manifest.v1+json",
  config: "application/vnd.oci.image.config.v1+json",
  layer: "application/vnd.oci.image.layer.v1.tar+gzip",
};
const dockerTypes = {
  manifest: "application/vnd.docker.distribution.manifest.v2+json",
  config: "application/vnd.docker.container.image.v1+json",
  layer: "application/vnd.docker.image.rootfs.diff.tar.gzip",
};

function describe(mediaType: string, blob: Buffer) {
  return { mediaType, digest: digestOf(blob), size: blob.length };
}

export interface Layer {
  blob: Buffer;
  diffId: string;
  mediaType?: string;
}

function imageOf(layers: Layer[], fields: { config: object; architecture?: string }, types = ociTypes) {
  const { config, architecture = process.arch === "x64" ? "amd64" : process.arch } = fields;
  const rootfs = { type: "layers", diff_ids: layers.map(({ diffId }) => diffId) };
  const settings = Buffer.from(JSON.stringify({ architecture, os: "linux", config, rootfs }));
  const manifest = {
    schemaVersion: 2,
    mediaType: types.manifest,
    config: describe(types.config, settings),
    layers: layers.map(({ blob, mediaType = types.layer }) => describe(mediaType, blob)),
  };
  return { manifest, blobs: [...layers.map(({ blob }) => blob), settings] };
}

function stack({ config, files, layers = [], docker }: TestImage, architecture?: string) {
  const parts = [files, ...layers].map((content) => {
    const [blob, settings] = makeImage({}, content).blobs;
    return { blob, diffId: JSON.parse(settings.toString()).rootfs.diff_ids[0] };
  });
  return imageOf(parts, { config: { ...busyboxConfig, ...config }, architecture }, docker ? dockerTypes : ociTypes);
}

/**
 * Another address for a registry, at which a layer stops halfway until `resume` is called.
 * A real registry cannot be made to hold still.
 */
export async function stallingRelay(registry: Registry, repository: string) {
  let resume!: () => void;
  const resumed = new Promise<void>((resolve) => (resume = resolve));
  let stall!: () => void;
  const stalled = new Promise<void>((resolve) => (stall = resolve));
  async function relay({ url = "", method, headers }: IncomingMessage, response: ServerResponse) {
    const [answer] = await once(request(`http://${registry.host}${url}`, { method, headers }).end(), "response");
    const body = await buffer(answer);
    const half = body.length >> 1;
    response.writeHead(answer.statusCode, answer.headers).write(body.subarray(0, half));
    if (body[0] === gzipMark) {
      stall();
      await resumed;
    }
    response.end(body.subarray(half));
  }
  const server = createServer((incoming, response) => void relay(incoming, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    reference: `127.0.0.1:${(server.address() as AddressInfo).port}/${repository}`,
    stalled,
    resume,
    stop: () => server.close().closeAllConnections(),
  };
}

const gzipMark = 0x1f;

/** A pull secret of the current kind, as `kubectl create secret docker-registry` makes it. */
export function pullSecret(name: string, host: string, username: string, password: string) {
  const config = JSON.stringify({ auths: { [host]: { username, password } } });
  return {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name },
    type: "kubernetes.io/dockerconfigjson",
    data: { ".dockerconfigjson": Buffer.from(config).toString("base64") },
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
  const { findApptainer, installImageTools, installNetworkTools } = await import("../../src/dev/apptainer.ts");
  await installImageTools();
  await installNetworkTools();
  return findApptainer({});
}

async function htpasswdOf(users: Record<string, string>) {
  const { hashSync } = await import("bcryptjs");
  return Object.entries(users)
    .map(([user, password]) => `${user}:${hashSync(password, 4)}\n`)
    .join("");
}

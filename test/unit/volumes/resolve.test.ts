import { posix } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { Pod, PodSpec, Volume } from "../../../src/kube/api/types.ts";
import type { SourceReader } from "../../../src/kubelet/pod/resolve/pod-sources.ts";
import { resolveMount } from "../../../src/kubelet/pod/resolve/sub-path.ts";
import { resolveVolume } from "../../../src/kubelet/pod/resolve/volume.ts";
import { hostPathsOption, volumeSpecs } from "../../../src/pods/client/volumes.ts";
import type { VolumeSpec } from "../../../src/pods/protocol/volume-spec.ts";

const metadata = { namespace: "n", name: "p", uid: "u", labels: { b: 'say "hi"\n', a: "1" } };
const placement = { hostIP: "", podIPs: [], allocatable: {} };

/** `objects` are by `Kind/name`. */
function resolve(source: Omit<Volume, "name">, objects: Record<string, object> = {}) {
  const read = async ({ kind }: { kind: string }, { name }: { name?: string }) =>
    [objects[`${kind}/${name}`] ?? []].flat();
  const pod = { metadata, spec: { containers: [], nodeName: "here" } } as Pod;
  return resolveVolume({ name: "v", ...source }, { pod, placement, reader: { read } as SourceReader });
}

const oddPath = fc.string({ unit: fc.constantFrom("a", ".", "..", "/"), maxLength: 6 });

describe("a projection", () => {
  test("has each item's bytes and mode, the later of two with one path", async () => {
    const item = fc.record({
      path: fc.constantFrom("a", "b", "c/d", "__proto__"),
      mode: fc.option(fc.nat(0o777), { nil: undefined }),
      bytes: fc.uint8Array(),
      isSecret: fc.boolean(),
    });
    const property = fc.asyncProperty(fc.array(item), fc.nat(0o777), async (items, defaultMode) => {
      const data = Object.fromEntries(items.map(({ bytes }, key) => [key, Buffer.from(bytes).toString("base64")]));
      const sources = items.map(({ path, mode, isSecret }, key) => ({
        [isSecret ? "secret" : "configMap"]: { name: "x", items: [{ key: `${key}`, path, mode }] },
      }));
      const objects = { "Secret/x": { data }, "ConfigMap/x": { binaryData: data } };
      const files = [...new Set(items.map(({ path }) => path))].sort().map((path) => {
        const { mode = defaultMode, bytes } = items.findLast((other) => other.path === path)!;
        return { path, mode, content: Buffer.from(bytes) };
      });
      expect(await resolve({ projected: { defaultMode, sources } }, objects)).toEqual({ type: "files", files });
    });
    await fc.assert(property);
  });

  test("has no file outside the volume or among its versions", async () => {
    const property = fc.asyncProperty(oddPath, async (path) => {
      const items = [{ path, fieldRef: { fieldPath: "metadata.name" } }];
      const result = await resolve({ downwardAPI: { items } }).catch((error: Error) => error);
      if (result instanceof Error) {
        expect(result.message).toContain("invalid path");
        return;
      }
      expect(result).toMatchObject({ files: [{ path: posix.relative("/x/v", posix.resolve("/x/v", path)) }] });
      expect(result).toMatchObject({ files: [{ path: expect.stringMatching(/^(?!\.\.|\/)./) }] });
    });
    await fc.assert(property, { numRuns: 200 });
  });

  test("writes labels as the kubelet does, and leaves out what is optional and missing", async () => {
    const sources = [
      { downwardAPI: { items: [{ path: "labels", fieldRef: { fieldPath: "metadata.labels" } }] } },
      { secret: { name: "none", optional: true } },
      { configMap: { name: "x", optional: true, items: [{ key: "none", path: "none" }] } },
    ];
    expect(await resolve({ projected: { sources } }, { "ConfigMap/x": {} })).toMatchObject({
      files: [{ path: "labels", content: Buffer.from('a="1"\nb="say \\"hi\\"\\n"') }],
    });
  });

  const items = [{ key: "k", path: "k" }];
  test.for([
    [{ configMap: { name: "none" } }, 'configmap "none" not found'],
    [{ secret: { secretName: "none" } }, 'secret "none" not found'],
    [{ configMap: { name: "x", items } }, "configmap references non-existent config key: k"],
    [{ secret: { secretName: "x", items } }, "references non-existent secret key: k"],
  ] as const)("waits for %j", async ([source, cause]) => {
    await expect(resolve(source, { "ConfigMap/x": {}, "Secret/x": {} })).rejects.toMatchObject({
      reason: "FailedMount",
      message: `MountVolume.SetUp failed for volume "v" : ${cause}`,
    });
  });
});

test("a subPathExpr stays in its volume, whatever the variable holds", () => {
  const property = fc.property(oddPath, (value) => {
    const expand = () => resolveMount({ name: "v", mountPath: "/v", subPathExpr: "$(A)" }, new Map([["A", value]]));
    if (/^$|^\/|(^|\/)\.\.(\/|$)/.test(value)) expect(expand).toThrow(/missing value for A|SubPath/);
    else expect(expand()).toEqual({ name: "v", mountPath: "/v", subPath: value });
  });
  fc.assert(property, { numRuns: 200 });
});

describe("a claim", () => {
  const onNode = (name: string) => ({
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key: "host", operator: "In", values: [name] }] }] },
  });
  const bound = (spec: object) => {
    const claim = { metadata: { name: "c", uid: "cu" }, spec: { volumeName: "pv" }, status: { phase: "Bound" } };
    return {
      "PersistentVolumeClaim/c": claim,
      "PersistentVolumeClaim/p-v": claim,
      "PersistentVolume/pv": { metadata: { name: "pv" }, spec: { claimRef: { uid: "cu" }, ...spec } },
      "Node/here": { metadata: { labels: { host: "here" } } },
    };
  };
  const source = { persistentVolumeClaim: { claimName: "c" } };

  test("gives its volume's path and type", async () => {
    const objects = bound({
      hostPath: { path: "/d", type: "File" },
      nodeAffinity: onNode("here"),
      mountOptions: ["ro"],
    });
    expect(await resolve(source, objects)).toEqual({
      type: "hostPath",
      persistentVolume: "pv",
      path: "/d",
      pathType: "File",
      readOnly: true,
    });
  });

  test.for([
    [{ claimRef: { uid: "another" } }, "FailedMount", /the claimRef of PV pv does not point to PVC n\/c$/],
    [{ nodeAffinity: onNode("there") }, "FailedMount", /^MountVolume.NodeAffinity check failed for volume "pv"/],
    [{ volumeMode: "Block" }, "UnsupportedFeature", /block device/],
    [{ nfs: {} }, "UnsupportedFeature", /neither of the kind local nor hostPath/],
  ] as const)("is not mounted with %j", async ([spec, reason, message]) => {
    await expect(resolve(source, bound(spec))).rejects.toMatchObject({
      reason,
      message: expect.stringMatching(message),
    });
  });

  test("of an ephemeral volume must be the pod's own", async () => {
    await expect(resolve({ ephemeral: {} }, bound({ local: { path: "/d" } }))).rejects.toThrow("pod is not owner");
  });
});

describe("a pod's volumes", () => {
  const mounting = { name: "c", volumeMounts: [{ name: "v", mountPath: "/v" }] };
  function plan(path: string, allowed: unknown[], spec: Partial<PodSpec> = {}, previous?: VolumeSpec[]) {
    const pod = { metadata, spec: { containers: [mounting], volumes: [{ name: "v", hostPath: { path } }], ...spec } };
    const context = { resolveVolume: (volume: Volume) => resolve(volume) };
    return volumeSpecs(pod as Pod, context, { hostPaths: hostPathsOption.parse(allowed), previous });
  }

  test("hold a provisioned folder only through a claim, and nothing above or below it", async () => {
    const pod = { metadata, spec: { containers: [mounting], volumes: [{ name: "v" }] } } as Pod;
    const hostPaths = [{ path: "/s", readOnly: false, forClaims: true }];
    const mount = (path: string, persistentVolume?: string) => {
      const volume = { type: "hostPath", path, pathType: "", readOnly: false, persistentVolume } as const;
      return volumeSpecs(pod, { resolveVolume: async () => volume }, { hostPaths });
    };
    expect((await mount("/s/a", "pv")).volumes).toMatchObject([{ path: "/s/a", allowed: "/s/a" }]);
    await expect(mount("/s/a")).rejects.toMatchObject({ reason: "HostPathNotAllowed" });
    for (const path of ["/s", "/s/", "/s/..", "/s/a/b", "/sa/b"]) {
      await expect(mount(path, "pv")).rejects.toMatchObject({ reason: "HostPathNotAllowed" });
    }
  });

  test("hold only host paths that the operator allows", async () => {
    const property = fc.asyncProperty(oddPath, async (rest) => {
      const path = posix.resolve(`/a${rest}`);
      const planned = plan(`/a${rest}`, ["/a/"]);
      if (`${path}/`.startsWith("/a/")) expect((await planned).volumes).toMatchObject([{ path, allowed: "/a" }]);
      else await expect(planned).rejects.toMatchObject({ reason: "HostPathNotAllowed" });
    });
    await fc.assert(property, { numRuns: 200 });
  });

  test("are read-only under a read-only entry, but for a writable one within it", async () => {
    const allowed = [{ path: "/a", readOnly: true }, "/a/w"];
    expect((await plan("/a/x", allowed)).volumes).toMatchObject([{ readOnly: true }]);
    expect((await plan("/a/w/x", allowed)).volumes).toMatchObject([{ readOnly: false, allowed: "/a/w" }]);
    expect(() => hostPathsOption.parse(["/a", { path: "/a/r", readOnly: true }])).toThrow("cannot be read-only");
    expect(() => hostPathsOption.parse(["a"])).toThrow("must be an absolute path");
  });

  test("stay when the operator no longer allows them, with a warning", async () => {
    const { volumes } = await plan("/a", ["/a"]);
    const later = await plan("/a", [], {}, volumes);
    expect(later).toMatchObject({ volumes, failures: [expect.stringContaining("not among this node's hostPaths")] });
    expect(later.holdsBack(mounting)).toBe(false);
  });

  test("hold back only the ephemeral container that alone mounts a forbidden one", async () => {
    const { failures, holdsBack } = await plan("/a", [], {
      containers: [{ name: "main" }],
      ephemeralContainers: [mounting],
    });
    expect([failures.length, holdsBack(mounting), holdsBack({ name: "main" })]).toEqual([1, true, false]);
  });
});

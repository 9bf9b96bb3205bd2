import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { PodSpec } from "../../../src/kube/api/types.ts";
import { missingFeatures } from "../../../src/kubelet/pod/admission.ts";
import { outageTolerations } from "../../../src/kubelet/pod/tolerations.ts";

describe("missing features", () => {
  const missing = (spec: Partial<PodSpec>, supports: Parameters<typeof missingFeatures>[2] = []) => {
    const defaults = {
      restartPolicy: "Never",
      securityContext: {},
      containers: [{ name: "c", resources: {}, terminationMessagePath: "/dev/termination-log" }],
    };
    const pod = { metadata: { name: "p", namespace: "n", uid: "u" }, spec: { ...defaults, ...spec } };
    return missingFeatures(pod, "test", supports).map(
      ({ otherwise, message }) => `${otherwise} ${message.split(" ")[0]}`,
    );
  };
  const mounted = (volume: object, name = "v") => ({
    volumes: [{ name, ...volume }],
    containers: [{ name: "plain" }, { name: "c", volumeMounts: [{ name, mountPath: "/v" }] }],
  });

  test.for([
    [{}, []],
    [{ volumes: [{ name: "unmounted", emptyDir: {} }] }, []],
    [{ restartPolicy: "Always" }, ["warn spec.restartPolicy"]],
    [{ hostPID: true, hostIPC: false }, ["refuse spec.hostPID"]],
    [{ hostUsers: false }, ["refuse spec.hostUsers"]],
    [{ initContainers: [{ name: "side", restartPolicy: "Always" }] }, ["refuse spec.initContainers"]],
    [mounted({ projected: {} }, "kube-api-access-x"), ["warn spec.containers[1].volumeMounts[0]"]],
    [mounted({ emptyDir: {} }), ["refuse spec.containers[1].volumeMounts[0]"]],
    [mounted({ aKindOfTheFuture: {} }), ["refuse spec.containers[1].volumeMounts[0]"]],
  ] as [Partial<PodSpec>, string[]][])("of %j are %j", ([spec, expected]) => expect(missing(spec)).toEqual(expected));

  test("are only those that the backend does not declare", () => {
    expect(
      missing({ ...mounted({ hostPath: { path: "/" } }), restartPolicy: "Always" }, ["restarts", "volumes"]),
    ).toEqual(["refuse spec.containers[1].volumeMounts[0]"]);
  });
});

describe("tolerations for an outage", () => {
  const outage = (key: string, tolerationSeconds?: number) => ({
    key: `node.kubernetes.io/${key}`,
    operator: "Exists",
    effect: "NoExecute",
    tolerationSeconds,
  });

  test("lengthen the default ones, and add a missing one", () => {
    expect(outageTolerations([outage("not-ready", 300)], 3_600_000)).toEqual([
      outage("not-ready", 3600),
      outage("unreachable", 3600),
    ]);
    expect(outageTolerations([outage("not-ready", 300), outage("unreachable", 300)], Infinity)).toEqual([
      outage("not-ready"),
      outage("unreachable"),
    ]);
    expect(outageTolerations([{ operator: "Exists" }], Infinity)).toBeUndefined();
  });

  test("never shorten one, change nothing but seconds, and settle at once", () => {
    const toleration = fc
      .tuple(fc.constantFrom("not-ready", "unreachable", "other"), fc.option(fc.nat(900), { nil: undefined }))
      .map(([key, seconds]) => outage(key, seconds));
    fc.assert(
      fc.property(fc.array(toleration, { maxLength: 4 }), fc.constantFrom(0, 1500, 600_000, Infinity), (before, ms) => {
        const after = outageTolerations(before, ms) ?? before;
        for (const [index, { tolerationSeconds = Infinity, ...rest }] of before.entries()) {
          expect(after[index]).toMatchObject(rest);
          expect(after[index]!.tolerationSeconds ?? Infinity).toBeGreaterThanOrEqual(tolerationSeconds);
        }
        expect(outageTolerations(after, ms)).toBeUndefined();
      }),
    );
  });
});

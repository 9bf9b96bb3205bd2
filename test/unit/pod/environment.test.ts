import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { expand } from "../../../src/kube/api/expansion.ts";
import type { Container, Service } from "../../../src/kube/api/types.ts";
import { resolveContainer } from "../../../src/kubelet/pod/resolve/environment.ts";
import { serviceVariables } from "../../../src/kubelet/pod/resolve/service-variables.ts";

describe("$(VAR)", () => {
  const lookup = (name: string) =>
    new Map([
      ["A", "one"],
      ["B", "$(A)"],
      ["EMPTY", ""],
    ]).get(name);

  test.for([
    ["$(A)-$(A)", "one-one"],
    ["$(B)", "$(A)"],
    ["$$(A)", "$(A)"],
    ["$$$(A)", "$one"],
    ["$(EMPTY)x", "x"],
    ["$(NOPE) $() $A ${A} $", "$(NOPE) $() $A ${A} $"],
    ["$(A $$", "$(A $"],
    ["$($(A))", "$($(A))"],
  ])("turns %s into %s", ([text, expected]) => expect(expand(text!, lookup)).toBe(expected));

  test("gives back any text whose dollars were doubled", () => {
    const text = fc.string({ unit: fc.constantFrom("$", "(", ")", "A", "$(A)", "&") });
    fc.assert(fc.property(text, (plain) => expand(plain.replaceAll("$", "$$$$"), lookup) === plain));
  });

  test("takes a megabyte of unclosed references", () => {
    expect(expand("$(".repeat(500_000), lookup)).toHaveLength(1_000_000);
  });
});

test("a Service gives the kubelet's variables, and a headless one none", () => {
  const ports = [
    { name: "web-ui", port: 80 },
    { port: 53, protocol: "UDP" },
  ];
  const services = [
    { metadata: { name: "my-app" }, spec: { clusterIP: "fd00::1", ports } },
    { metadata: { name: "headless" }, spec: { clusterIP: "None", ports } },
  ];
  expect(Object.fromEntries(serviceVariables(services))).toEqual({
    MY_APP_SERVICE_HOST: "fd00::1",
    MY_APP_SERVICE_PORT: "80",
    MY_APP_SERVICE_PORT_WEB_UI: "80",
    MY_APP_PORT: "tcp://[fd00::1]:80",
    MY_APP_PORT_80_TCP: "tcp://[fd00::1]:80",
    MY_APP_PORT_80_TCP_PROTO: "tcp",
    MY_APP_PORT_80_TCP_PORT: "80",
    MY_APP_PORT_80_TCP_ADDR: "fd00::1",
    MY_APP_PORT_53_UDP: "udp://[fd00::1]:53",
    MY_APP_PORT_53_UDP_PROTO: "udp",
    MY_APP_PORT_53_UDP_PORT: "53",
    MY_APP_PORT_53_UDP_ADDR: "fd00::1",
  });
});

describe("a container's environment", () => {
  async function resolve(fields: Partial<Container>, services: Service[] = []) {
    const container = { name: "c", ...fields };
    const pod = { metadata: { name: "p", namespace: "n", uid: "u" }, spec: { containers: [container] } };
    const data = async (_: string, name: string) =>
      name === "there"
        ? new Map([
            ["A", "from-map"],
            ["B", "$(A)"],
          ])
        : undefined;
    const placement = { hostIP: "10.0.0.1", podIPs: ["10.1.0.1", "fd00::2"], allocatable: { memory: "1Gi" } };
    const { env } = await resolveContainer(pod, container, { data, services: async () => services }, placement);
    return Object.fromEntries(env.map(({ name, value }) => [name, value]));
  }
  const keyRef = (name: string, key: string, optional = false) => ({ configMapKeyRef: { name, key, optional } });

  test("takes envFrom, then env in order, then Services for the names still free", async () => {
    const env = await resolve(
      {
        envFrom: [
          { configMapRef: { name: "there" } },
          { prefix: "X_", secretRef: { name: "there" } },
          { secretRef: { name: "no", optional: true } },
        ],
        env: [
          { name: "EARLY", value: "$(LATE) $(A) $(S_SERVICE_HOST)" },
          { name: "LATE", value: "late" },
          { name: "A", valueFrom: keyRef("there", "missing", true) },
          { name: "S_SERVICE_HOST", value: "mine" },
        ],
      },
      [{ metadata: { name: "s" }, spec: { clusterIP: "10.96.0.9" } }],
    );
    expect(env).toEqual({
      A: "from-map",
      B: "$(A)",
      X_A: "from-map",
      X_B: "$(A)",
      EARLY: "$(LATE) from-map 10.96.0.9",
      LATE: "late",
      S_SERVICE_HOST: "mine",
    });
  });

  test.for([
    [{ resource: "limits.cpu" }, "2"],
    [{ resource: "limits.cpu", divisor: "1m" }, "1500"],
    [{ resource: "limits.memory", divisor: "1Mi" }, "1024"],
    [{ resource: "requests.memory", divisor: "0" }, "0"],
  ] as const)("gives %j as %s", async ([resourceFieldRef, value]) => {
    const env = [{ name: "R", valueFrom: { resourceFieldRef } }];
    expect(await resolve({ env, resources: { limits: { cpu: "1500m" } } })).toEqual({ R: value });
  });

  test("lists every address of the pod", async () => {
    expect(await resolve({ env: [{ name: "IPS", valueFrom: { fieldRef: { fieldPath: "status.podIPs" } } }] })).toEqual({
      IPS: "10.1.0.1,fd00::2",
    });
  });

  test.for([
    [keyRef("no", "A"), 'configmap "no" not found'],
    [keyRef("there", "Z"), "couldn't find key Z in ConfigMap n/there"],
  ] as const)("waits for %j", async ([valueFrom, message]) => {
    await expect(resolve({ env: [{ name: "V", valueFrom }] })).rejects.toMatchObject({ name: "WaitingError", message });
  });

  test("refuses references that double a value again and again", async () => {
    const env = [{ name: "V", value: "x" }, ...Array.from({ length: 60 }, () => ({ name: "V", value: "$(V)$(V)" }))];
    await expect(resolve({ env })).rejects.toMatchObject({ name: "PodRefusedError" });
  });
});

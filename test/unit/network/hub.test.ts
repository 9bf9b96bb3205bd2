import fc from "fast-check";
import { expect, test } from "vitest";
import { behindUplink, kubeconfigOf } from "../../../src/pods/hub/api-access.ts";
import { peerChanges } from "../../../src/pods/hub/peers.ts";
import { uplinkNetwork } from "../../../src/pods/protocol/network.ts";
import { hubCandidates } from "../../../src/pods/supervisor/network/hub-addresses.ts";

test("the changes take a tunnel from any peers to any others, and no range leaves a peer that keeps it", () => {
  const ranges = ["10.0.0.1/32", "10.0.0.2/32", "10.1.0.0/24"];
  const peers = fc
    .tuple(fc.subarray(["a", "b", "c", "d"]), fc.array(fc.constantFrom("a", "b", "c", "d"), { minLength: 3 }))
    .map(([keys, owners]) =>
      Object.fromEntries(keys.map((key) => [key, ranges.filter((_, at) => owners[at] === key)])),
    );
  fc.assert(
    fc.property(peers, peers, (before, after) => {
      const present = structuredClone(before);
      const staying = Object.entries(before).flatMap(([key, had]) => had.filter((one) => after[key]?.includes(one)));
      let key = "";
      for (const [name, value] of peerChanges(before, after, {})) {
        if (name === "public_key") present[(key = `${value}`)] ??= [];
        if (name === "remove") delete present[key];
        if (name !== "allowed_ip") continue;
        expect(staying).not.toContain(value);
        // As in WireGuard, a range has one peer.
        for (const other of Object.keys(present)) present[other] = present[other].filter((one) => one !== value);
        present[key] = [...present[key], `${value}`].sort();
      }
      expect(present).toEqual(after);
    }),
  );
  expect(peerChanges({ a: ranges }, { a: ranges }, {})).toEqual([]);
});

test("the helpers call a server on the loopback through the uplink, by its own name and as farlet's user", () => {
  const headers = { "impersonate-user": Buffer.from("zoë").toString("latin1"), "impersonate-extra-a%2fb": ["c"] };
  const { kubeconfig, token } = kubeconfigOf(
    { server: "https://localhost:6443/k8s/", authorization: "Bearer t", headers },
    true,
  );
  const { clusters, users } = JSON.parse(kubeconfig);
  expect(clusters[0].cluster).toEqual({
    server: `https://${uplinkNetwork.host}:6443/k8s`,
    "tls-server-name": "localhost",
  });
  expect([token, users[0].user]).toEqual([
    "t",
    { tokenFile: "token", as: "zoë", "as-groups": [], "as-user-extra": { "a/b": ["c"] } },
  ]);
});

test("behind a proxy on the loopback, the server keeps its name", () => {
  const { kubeconfig } = kubeconfigOf({ server: "https://api.test", proxy: "socks5://127.0.0.1:1080" }, true);
  expect(JSON.parse(kubeconfig).clusters[0].cluster).toMatchObject({
    server: "https://api.test",
    "proxy-url": `socks5://${uplinkNetwork.host}:1080`,
  });
});

test.for(["127.0.0.1", "0.0.0.0"])("an API server at %s is on the host's loopback", async (host) => {
  expect(await behindUplink(host)).toBe(uplinkNetwork.host);
});

test("the API server keeps its last address while the resolver is away", async () => {
  const away = () => Promise.reject(new Error("EAI_AGAIN"));
  await expect(behindUplink("api.test", away)).rejects.toThrow("api.test has no IPv4 address: EAI_AGAIN");
  await behindUplink("api.test", async () => ({ address: "192.0.2.1", family: 4 }));
  expect(await behindUplink("api.test", away)).toBe("192.0.2.1");
});

test("a job tries the hub's addresses in its own subnets first, and the loopback only on the hub's host", () => {
  const hub = { publicKey: "", port: 1, host: "login", addresses: ["127.0.0.1", "198.51.100.1", "10.7.0.1"] };
  expect(hubCandidates(hub, "other", ["10.7.0.11/24"])).toEqual(["10.7.0.1", "198.51.100.1"]);
  expect(hubCandidates(hub, "login", [])).toEqual(["127.0.0.1"]);
});

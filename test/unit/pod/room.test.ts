import fc from "fast-check";
import { expect, test } from "vitest";
import type { Pod } from "../../../src/kube/api/types.ts";
import { NodeRoom } from "../../../src/kubelet/pod/node-room.ts";
import { shareOf, ShareSum } from "../../../src/kubelet/pod/share.ts";

const share = (container: object, status?: object) =>
  shareOf({ spec: { containers: [{ name: "c", ...container }] }, status } as Pod);
const asking = (cpu: number) => ({ resources: { requests: { cpu: `${cpu}` } } });

test("what runs never exceeds the node, a pod is rejected only for those that stay, and every wait ends", () => {
  const wish = fc.record({ cpu: fc.nat(4), port: fc.nat(2) });
  const step = fc.oneof(wish, fc.record({ act: fc.constantFrom("leave", "release"), index: fc.nat() }));
  const fit = (all: { cpu: number; port: number }[]) =>
    all.length <= 3 &&
    all.reduce((sum, { cpu }) => sum + cpu, 0) <= 5 &&
    [1, 2].every((one) => all.filter(({ port }) => port === one).length <= 1);
  fc.assert(
    fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
      const pods = new Map<string, { cpu: number; port: number; isIn: boolean; isLeaving: boolean }>();
      const all = () => [...pods.values()];
      const room = new NodeRoom(
        () => ({ cpu: "5", pods: "3" }),
        (uid) => (pods.get(uid)!.isIn = true),
      );
      for (const [at, one] of steps.entries()) {
        if ("cpu" in one) {
          const verdict = room.admit(`${at}`, share({ ...asking(one.cpu), ports: [{ hostPort: one.port }] }));
          expect(typeof verdict === "string").toBe(fit([...all().filter(({ isLeaving }) => !isLeaving), one]));
          if (typeof verdict === "string")
            pods.set(`${at}`, { ...one, isIn: verdict === "admitted", isLeaving: false });
        } else if (pods.size > 0) {
          const uid = [...pods.keys()][one.index % pods.size]!;
          if (one.act === "leave") pods.get(uid)!.isLeaving = true;
          else pods.delete(uid);
          room[one.act](uid);
        }
        expect(fit(all().filter(({ isIn }) => isIn))).toBe(true);
        if (!all().some(({ isLeaving }) => isLeaving)) expect(all().every(({ isIn }) => isIn)).toBe(true);
      }
    }),
  );
});

test.for([
  [{}, {}, true],
  [{}, { protocol: "UDP" }, false],
  [{ hostIP: "127.0.0.1" }, { hostIP: "127.0.0.2" }, false],
  [{ hostIP: "127.0.0.1" }, { hostIP: "127.0.0.1" }, true],
  [{ hostIP: "127.0.0.1" }, { hostIP: "0.0.0.0" }, true],
  [{}, { hostIP: "127.0.0.1" }, true],
] as const)("one host port as %j and as %j collides: %s", ([first, second, collides]) => {
  const sum = new ShareSum();
  sum.add(share({ ports: [{ hostPort: 80, ...first }] }), 1);
  expect(sum.hasPortOf(share({ ports: [{ hostPort: 80, ...second }] }))).toBe(collides);
});

test("a resize that was not granted takes nothing", () => {
  expect(share(asking(8), { containerStatuses: [{ name: "c", ...asking(1) }] })).toEqual(share(asking(1)));
});

test("a resize is granted only where it fits, and one that is deferred is woken by any room", () => {
  const woken: string[] = [];
  const room = new NodeRoom(
    () => ({ cpu: "5" }),
    (uid) => woken.push(uid),
  );
  for (const uid of ["a", "b"]) room.admit(uid, share(asking(2)));
  expect([6, 4, 3].map((cpu) => room.resize("a", share(asking(cpu))))).toMatchObject([
    { reason: "Infeasible" },
    { reason: "Deferred" },
    "granted",
  ]);
  expect(room.resize("b", share(asking(3)))).toMatchObject({ reason: "Deferred" });
  expect(woken).toEqual([]);
  room.resize("a", share(asking(1)));
  expect([woken, room.resize("b", share(asking(3)))]).toEqual([["b"], "granted"]);
});

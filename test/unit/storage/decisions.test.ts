import fc from "fast-check";
import { expect, test } from "vitest";
import { reclaimOf, volumeFor } from "../../../src/storage/decisions.ts";

const own = { id: "ours", path: "/s/pvc-u" };
const one = fc.constantFrom;

test("a folder is deleted only for a released volume of ours that points to it and says Delete", () => {
  const cases = fc.record({
    id: one("ours", "ours", "other"),
    path: one(own.path, own.path, "/s", `${own.path}/..`, `${own.path}x`),
    reclaimPolicy: one("Delete", "Retain"),
    uid: one("u", "u", undefined),
    phase: one("Pending", "Available", "Bound", "Released", "Failed"),
    deletionTimestamp: one(undefined, "2026-01-01T00:00:00Z"),
  });
  fc.assert(
    fc.property(cases, ({ id, path, reclaimPolicy, uid, phase, deletionTimestamp }) => {
      const { metadata, spec } = volumeFor({ metadata: { uid } }, { provisioner: "", reclaimPolicy }, { id, path });
      const reclaim = reclaimOf({ metadata: { ...metadata, deletionTimestamp }, spec, status: { phase } }, own);
      const isReleased = id === own.id && uid !== undefined && ["Released", "Failed"].includes(phase);
      expect(reclaim === "delete").toBe(isReleased && reclaimPolicy === "Delete" && path === own.path);
      if (id !== own.id) expect(reclaim).toBe("nothing");
      // The finalizer never holds a volume whose claim is gone.
      if (isReleased && deletionTimestamp) expect(["delete", "letGo"]).toContain(reclaim);
    }),
    { numRuns: 2000 },
  );
});

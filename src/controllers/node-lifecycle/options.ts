import { z } from "zod";
import { duration } from "../../exports/sdk.ts";

const period = duration.refine((ms) => ms >= 100, "must be at least 100ms");
const rate = z.number().min(0);

const timers = z.strictObject({
  nodeSelector: z.record(z.string(), z.string()),
  gracePeriod: period.optional(),
  startupGracePeriod: period.optional(),
});

export const lifecycleOptions = z
  .strictObject({
    mode: z
      .enum(["beside", "replace"])
      .default("beside")
      .describe("`beside` acts only on farlet's nodes. `replace` does the job of kube-controller-manager for all"),
    monitorPeriod: period.prefault("5s").describe("Between two passes over the nodes"),
    gracePeriod: period
      .prefault("50s")
      .describe(
        "The silence after which Ready turns Unknown. farlet's own nodes beat four times in each `kubelet.nodeLeaseDuration`",
      ),
    startupGracePeriod: period.prefault("60s").describe("The same for a node that has never reported"),
    timers: z
      .array(timers)
      .prefault([])
      .describe("A list of `{ nodeSelector, gracePeriod, startupGracePeriod }`. The first that selects a node counts"),
    evictionRate: rate.default(0.1).describe("Nodes of a zone that get a `NoExecute` taint, in a second"),
    secondaryEvictionRate: rate.default(0.01).describe("The same in a large zone that is partly down"),
    unhealthyZoneThreshold: z
      .number()
      .gt(0)
      .max(1)
      .default(0.55)
      .describe("The share of nodes, and at least 3, that makes a zone partly down"),
    largeClusterSize: z.int().min(0).default(50).describe("A zone of no more nodes that is partly down gets no taint"),
    deletionRate: rate.default(10).describe("Nodes in a second whose pods are evicted"),
    terminationRate: rate.default(10).describe("Nodes in a second whose pods are deleted by force"),
    forceDeleteAfter: z
      .preprocess((value) => (value === "never" ? undefined : value), duration.optional())
      .optional()
      .describe(
        "How long a pod may stay Terminating past its grace, on a node that has been not Ready for as long. Its containers may still run. Default: `never`",
      ),
    orphanQuarantine: duration.prefault("40s").describe("How long a pod's node may be missing"),
    dryRun: z.boolean().default(false).describe("Logs and records events of what it would do, and changes nothing"),
  })
  .refine(
    (options) =>
      [options, ...options.timers].every(({ gracePeriod = Infinity }) => gracePeriod >= options.monitorPeriod),
    "needs every gracePeriod to be at least the monitorPeriod",
  );

export type LifecycleOptions = z.output<typeof lifecycleOptions>;

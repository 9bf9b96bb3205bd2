import { defineKind, openapi } from "../../../exports/kube.ts";
import * as is from "./schema.ts";
import type { OperationJob } from "./types.ts";

const { checked, described, listOf, object } = openapi;

export const defaultDeadlineSeconds = 10_800;
export const defaultLifeSeconds = 1800;

const positive = { ...is.count, minimum: 1 };
const unchanged = (field: string): object => checked({ [`${field} cannot change`]: "self == oldSelf" });

const target = object(
  {
    name: { ...is.text, minLength: 1, maxLength: 253 },
    containers: described("Those that Restart restarts. Default: all.", {
      ...listOf({ ...is.text, maxLength: 63 }, 64),
      "x-kubernetes-list-type": "set",
    }),
  },
  { required: ["name"] },
);

const spec = object(
  {
    action: { ...is.text, enum: ["Restart", "Replace"], ...unchanged("action") },
    targets: described("Pods of CollaSets.", {
      ...listOf(target, 1000),
      minItems: 1,
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["name"],
      ...unchanged("targets"),
    }),
    partition: described("How many of the targets are operated on, from the first. Default: all.", {
      ...is.count,
      ...checked({ "partition cannot fall": "self >= oldSelf" }),
    }),
    operationDelaySeconds: described("Between taking a pod out of service and restarting it.", is.count),
    activeDeadlineSeconds: described("A target fails this long after it has begun.", {
      ...positive,
      default: defaultDeadlineSeconds,
    }),
    TTLSecondsAfterFinished: described("The job is deleted this long after its end.", {
      ...positive,
      default: defaultLifeSeconds,
    }),
  },
  { required: ["action", "targets"] },
);

const course = { progress: is.text, startTime: is.time, endTime: is.time };

export const operationJobs = defineKind<OperationJob>(
  { apiVersion: is.apiVersion, kind: "OperationJob", plural: "operationjobs", namespaced: true },
  {
    description: "Restarts or replaces chosen pods, each within the operations lifecycle.",
    shortNames: ["opj"],
    required: ["spec"],
    properties: {
      spec,
      status: object({
        observedGeneration: is.generation,
        ...course,
        ...is.counts(["totalPodCount", "succeededPodCount", "failedPodCount"]),
        targetDetails: listOf(
          object({
            name: is.text,
            ...course,
            error: object({ reason: is.text, message: is.text }),
            extraInfo: is.textMap,
          }),
        ),
      }),
    },
    columns: [
      ["Action", "string", ".spec.action"],
      ["Progress", "string", ".status.progress"],
      ["Succeeded", "integer", ".status.succeededPodCount"],
      ["Failed", "integer", ".status.failedPodCount"],
      ["Total", "integer", ".status.totalPodCount"],
    ],
  },
);

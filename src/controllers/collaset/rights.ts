import { resources, right, type Right } from "../../exports/kube.ts";
import { collaSets, resourceContexts } from "./api/collaset-kind.ts";
import { podDecorations } from "./api/decoration-kind.ts";
import { operationJobs } from "./api/job-kind.ts";
import { podTransitionRules } from "./api/rule-kind.ts";

const made = [resources.pods, resources.persistentVolumeClaims, resources.controllerRevisions, resourceContexts];
const followed = [collaSets, podDecorations, podTransitionRules, operationJobs];

export const collaSetRights: readonly Right[] = [
  ...made.map((kind) => right(kind, "get list watch create update delete")),
  ...followed.map((kind) => right(kind, "get list watch update")),
  right(operationJobs, "delete"),
  ...[...followed, resources.pods, resources.podDisruptionBudgets].map((kind) =>
    right(kind, "update", { subresource: "status" }),
  ),
  // Some clusters ask for this of whoever makes an object that blocks its owner's deletion.
  ...[collaSets, podDecorations].map((kind) => right(kind, "update", { subresource: "finalizers" })),
  right(resources.pods, "update", { subresource: "resize" }),
  // Whatever is written is read back after a conflict.
  right(resources.podDisruptionBudgets, "get list watch"),
  ...[resources.namespaces, resources.services, resources.storageClasses].map((kind) => right(kind, "list watch")),
];

import { defineKind, openapi } from "../../../exports/kube.ts";
import * as is from "./schema.ts";
import { decorationCounts, type PodDecoration } from "./types.ts";

const { checked, described, listOf, object, opaque } = openapi;

const path = { type: "string", maxLength: 1024 };
const named = opaque({ name: is.text }, { required: ["name"] });
const staysInside = (field: string): [string, string] => [
  `${field} must be relative, with no ..`,
  `!has(self.${field}) || !(self.${field}.startsWith('/') || ('/' + self.${field} + '/').contains('/../'))`,
];

const mount = opaque(
  { name: { ...is.text, minLength: 1 }, mountPath: { ...is.text, minLength: 1 }, subPath: path, subPathExpr: path },
  {
    required: ["name", "mountPath"],
    ...checked({
      "subPath and subPathExpr exclude each other":
        "self.?subPath.orValue('') == '' || self.?subPathExpr.orValue('') == ''",
      ...Object.fromEntries([staysInside("subPath"), staysInside("subPathExpr")]),
    }),
  },
);

const metadata = object(
  { patchPolicy: is.choice("Retain", "Overwrite", "MergePatchJson"), labels: is.textMap, annotations: is.textMap },
  checked({
    "MergePatchJson takes no labels":
      "self.patchPolicy != 'MergePatchJson' || !has(self.labels) || size(self.labels) == 0",
  }),
);

const primary = object(
  {
    targetPolicy: is.choice("All", "ByName", "First", "Last"),
    name: is.text,
    image: is.text,
    env: listOf(named),
    volumeMounts: listOf(mount, 128),
  },
  checked({ "ByName needs a name": "self.targetPolicy != 'ByName' || has(self.name)" }),
);

const template = object({
  metadata: listOf(metadata, 64),
  initContainers: described("Appended, unless the pod has one of that name.", listOf(named)),
  primaryContainers: described("Changes to the containers that the pod has.", listOf(primary, 32)),
  containers: listOf(
    opaque(
      { name: is.text, injectPolicy: is.choice("BeforePrimaryContainer", "AfterPrimaryContainer") },
      { required: ["name"] },
    ),
  ),
  volumes: listOf(named),
  affinity: object({ overrideAffinity: opaque(), nodeSelectorTerms: listOf(opaque()) }),
  tolerations: listOf(opaque()),
  runtimeClassName: is.text,
});

const detail = object({
  collaSet: is.text,
  affectedReplicas: is.count,
  pods: listOf(object({ name: is.text, revision: is.text, escaped: is.flag })),
});

export const podDecorations = defineKind<PodDecoration>(
  { apiVersion: is.apiVersion, kind: "PodDecoration", plural: "poddecorations", namespaced: true },
  {
    description: "Additions to the pods of CollaSets, such as a sidecar, with a rollout of their own.",
    shortNames: ["pd"],
    properties: {
      spec: object({
        selector: is.selector,
        weight: described("Decorations are applied from the lightest up.", { type: "integer", default: 0 }),
        historyLimit: { ...is.count, default: 20 },
        disablePodDetail: is.flag,
        updateStrategy: object({
          rollingUpdate: object({
            selector: described("Only these pods take the new revision.", is.selector),
            partition: described("How many pods keep the revision that they have.", is.count),
          }),
        }),
        template,
      }),
      status: object({ ...is.revisionStatus, ...is.counts(decorationCounts), details: listOf(detail) }),
    },
    validations: [
      { rule: "size(self.metadata.name) <= 60", message: "the name goes into a label, and may have 60 characters" },
    ],
    columns: [
      ["Matched", "integer", ".status.matchedPods"],
      ["Injected", "integer", ".status.injectedPods"],
      ["Updated", "integer", ".status.updatedPods"],
      ["Updated_Ready", "integer", ".status.updatedReadyPods"],
      ["Current_Revision", "string", ".status.currentRevision"],
      ["Updated_Revision", "string", ".status.updatedRevision"],
    ],
  },
);

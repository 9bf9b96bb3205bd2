import { defineKind, openapi } from "../../../exports/kube.ts";
import * as is from "./schema.ts";
import { replicaCounts, type CollaSet, type ResourceContext } from "./types.ts";

const { checked, described, listOf, object, opaque } = openapi;

const name = { type: "string", maxLength: 253 };
const podNames = listOf(name, 500);
const objects = listOf(opaque());
const labels = { type: "object", maxProperties: 512, additionalProperties: { type: "string", maxLength: 4096 } };

const template = opaque(
  {
    metadata: opaque(
      { labels: { ...labels, minProperties: 1 }, annotations: is.textMap, finalizers: listOf(is.text) },
      { required: ["labels"] },
    ),
    spec: opaque({
      containers: objects,
      initContainers: objects,
      volumes: objects,
      tolerations: objects,
      readinessGates: objects,
    }),
  },
  { required: ["metadata"] },
);

const claimTemplate = opaque(
  {
    metadata: opaque(
      { name: { type: "string", maxLength: 63, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" } },
      { required: ["name"] },
    ),
  },
  { required: ["metadata"] },
);

const isZero = (field: string): string => `(has(${field}) && string(${field}) in ['0', '0%'])`;

const updateStrategy = object(
  {
    podUpgradePolicy: is.choice("InPlaceIfPossible", "InPlaceOnly", "Recreate", "Replace"),
    claimUpgradePolicy: described(
      "Keep refuses an update that would give a pod an empty claim in place of its own. Recreate allows it.",
      is.choice("Keep", "Recreate"),
    ),
    operationDelaySeconds: described("Between taking a pod out of service and changing it.", is.count),
    rollingUpdate: object(
      {
        byPartition: object({ partition: described("How many pods stay on older revisions.", is.amount) }),
        byLabel: described("Updates only pods labelled collaset.kusionstack.io/update-included.", { type: "object" }),
        maxUnavailable: described(
          "How many of the replicas may be out of service. Default: 25%, and at least one.",
          is.amount,
        ),
        maxSurge: described("How many pods there may be beyond the replicas.", is.amount),
      },
      {
        default: { byPartition: {} },
        ...checked({
          "maxUnavailable may be 0 only if maxSurge is above 0": `!${isZero("self.maxUnavailable")} || (has(self.maxSurge) && !${isZero("self.maxSurge")})`,
        }),
      },
    ),
  },
  {
    default: {},
    ...checked({
      "Replace needs a maxSurge above 0": `self.?podUpgradePolicy.orValue('') != 'Replace' || !${isZero("self.rollingUpdate.maxSurge")}`,
    }),
  },
);

const apart = (a: string, b: string): [string, string] => [
  `no pod may be in both ${a} and ${b}`,
  `!has(self.${a}) || !has(self.${b}) || !self.${a}.exists(name, name in self.${b})`,
];

// It has no default, so that what is stored is what the user wrote.
const retention = described("A claim is deleted only if this says Delete.", { ...is.text, enum: ["Retain", "Delete"] });

const scaleStrategy = object(
  {
    context: described("The ResourceContext that holds the IDs. Default: the set's name.", {
      ...name,
      pattern: "^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
    }),
    podToDelete: described("Pods that go first in a scale-in, and are otherwise made anew.", podNames),
    podToExclude: described("Pods that leave the set and keep running.", podNames),
    podToInclude: described("Running pods that join the set.", podNames),
    persistentVolumeClaimRetentionPolicy: object({ whenDeleted: retention, whenScaled: retention }),
    operationDelaySeconds: described("Between taking a pod out of service and scaling it in.", is.count),
  },
  checked(
    Object.fromEntries([
      apart("podToDelete", "podToExclude"),
      apart("podToDelete", "podToInclude"),
      apart("podToExclude", "podToInclude"),
    ]),
  ),
);

const given = "self.template.metadata.labels";
const isListed = `(e.key in ${given} && has(e.values) && ${given}[e.key] in e.values)`;
const isEmpty = (list: string): string => `size(self.?scaleStrategy.?${list}.orValue([])) == 0`;

const spec = object(
  {
    replicas: described("How many pods there should be.", { ...is.count, default: 1 }),
    selector: described("Must match the template's labels. A pod that it stops matching is released.", is.selector),
    template: described("The pod, as in a Deployment.", template),
    volumeClaimTemplates: described("Each gives every ID a claim, and its pod a volume of that name.", {
      ...listOf(claimTemplate, 64),
      ...checked({ "the names must differ": "self.all(a, self.exists_one(b, a.metadata.name == b.metadata.name))" }),
    }),
    paused: described("Halts updates. Scaling goes on.", is.flag),
    historyLimit: described("How many unused revisions are kept.", { ...is.count, default: 20 }),
    minReadySeconds: described("How long a pod must be Ready to be available.", is.count),
    progressDeadlineSeconds: described("After so long without progress, Progressing is False.", {
      ...is.count,
      minimum: 1,
    }),
    updateStrategy: described("How pods reach a new template, and how many at once.", updateStrategy),
    scaleStrategy: described("Which pods go or join, and what becomes of their claims.", scaleStrategy),
    namingStrategy: object(
      {
        podNamingSuffixPolicy: described(
          "PersistentSequence names a pod after its ID.",
          is.choice("Random", "PersistentSequence"),
        ),
      },
      { default: {} },
    ),
  },
  {
    required: ["selector", "template"],
    ...checked({
      "selector.matchLabels must match the template's labels": `!has(self.selector.matchLabels) || self.selector.matchLabels.all(key, key in ${given} && ${given}[key] == self.selector.matchLabels[key])`,
      "selector.matchExpressions must match the template's labels": `!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, e.operator in ['In', 'NotIn'] ? ${isListed} == (e.operator == 'In') : (e.key in ${given}) == (e.operator == 'Exists'))`,
      "PersistentSequence allows no podToExclude or podToInclude": `self.namingStrategy.podNamingSuffixPolicy != 'PersistentSequence' || (${isEmpty("podToExclude")} && ${isEmpty("podToInclude")})`,
    }),
  },
);

const contextOf = (set: string): string =>
  `(${set}.spec.?scaleStrategy.?context.orValue('') == '' ? self.metadata.name : ${set}.spec.scaleStrategy.context)`;

export const collaSets = defineKind<CollaSet>(
  { apiVersion: is.apiVersion, kind: "CollaSet", plural: "collasets", namespaced: true },
  {
    description: "Pods with lasting IDs, which are updated in place where they can be.",
    shortNames: ["cls"],
    required: ["spec"],
    properties: {
      spec,
      status: object({
        ...is.revisionStatus,
        ...is.counts(replicaCounts),
        labelSelector: is.text,
        conditions: is.conditions,
      }),
    },
    validations: [
      { rule: `${contextOf("self")} == ${contextOf("oldSelf")}`, message: "spec.scaleStrategy.context cannot change" },
      {
        rule: "self.spec.selector == oldSelf.spec.selector || size(oldSelf.spec.?volumeClaimTemplates.orValue([])) == 0",
        message: "spec.selector cannot change in a set with volumeClaimTemplates: its pods would leave with their data",
      },
    ],
    subresources: {
      status: {},
      scale: {
        specReplicasPath: ".spec.replicas",
        statusReplicasPath: ".status.replicas",
        labelSelectorPath: ".status.labelSelector",
      },
    },
    columns: [
      ["Desired", "integer", ".spec.replicas"],
      ["Current", "integer", ".status.replicas"],
      ["Available", "integer", ".status.availableReplicas"],
      ["Updated", "integer", ".status.updatedReplicas"],
      ["Updated_Ready", "integer", ".status.updatedReadyReplicas"],
      ["Updated_Available", "integer", ".status.updatedAvailableReplicas"],
      ["Current_Revision", "string", ".status.currentRevision"],
      ["Updated_Revision", "string", ".status.updatedRevision"],
    ],
  },
);

export const resourceContexts = defineKind<ResourceContext>(
  { apiVersion: is.apiVersion, kind: "ResourceContext", plural: "resourcecontexts", namespaced: true },
  {
    description: "The instance IDs of one or more CollaSets. The controller writes it.",
    subresources: {},
    properties: {
      spec: object({ contexts: listOf(object({ id: { type: "integer" }, data: is.textMap }, { required: ["id"] })) }),
    },
    columns: [],
  },
);

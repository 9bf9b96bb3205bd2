import { defineKind, openapi } from "../../../exports/kube.ts";
import * as is from "./schema.ts";
import type { PodTransitionRule } from "./types.ts";

const { described, listOf, object, opaque } = openapi;

// Checks that farlet does not know are kept, so that they can block.
const rule = opaque({
  name: is.text,
  disabled: is.flag,
  stage: is.choice("PreCheck", "PostCheck"),
  conditions: listOf(is.text),
  filter: object({ labelSelector: is.selector }),
  availablePolicy: opaque({ maxUnavailableValue: is.amount, minAvailableValue: is.amount }),
  labelCheck: object({ requires: is.selector }, { required: ["requires"] }),
});

export const podTransitionRules = defineKind<PodTransitionRule>(
  { apiVersion: is.apiVersion, kind: "PodTransitionRule", plural: "podtransitionrules", namespaced: true },
  {
    description: "Checks that a pod must pass before it leaves service, or before it returns.",
    shortNames: ["ptr"],
    properties: {
      spec: object({
        selector: is.selector,
        rules: described("availablePolicy and labelCheck are run. Any other check blocks.", listOf(rule, 32)),
      }),
      status: object({ observedGeneration: is.generation, targets: listOf(is.text), conditions: is.conditions }),
    },
    columns: [["Supported", "string", '.status.conditions[?(@.type=="Supported")].status']],
  },
);

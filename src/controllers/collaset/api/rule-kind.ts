import { defineKind, openapi } from "../../../exports/kube.ts";
import * as is from "./schema.ts";
import type { PodTransitionRule } from "./types.ts";

const { described, listOf, object, opaque } = openapi;

const url = { ...is.text, maxLength: 2048, pattern: "^https?://[^/?#@\\s]+([/?]\\S*)?$" };
const seconds = { type: "integer", format: "int64", minimum: 1 };
const caBundle = described("The authorities to trust: PEM, in base64. Default: those of Node.js.", is.text);

const poll = object(
  { url, caBundle, rawQueryKey: is.text, intervalSeconds: seconds, timeoutSeconds: seconds },
  { required: ["url"] },
);

const fieldRef = object({ apiVersion: is.text, fieldPath: is.text }, { required: ["fieldPath"] });

const webhook = object(
  {
    clientConfig: object({ url, caBundle, poll }, { required: ["url"] }),
    failurePolicy: described("Ignore lets a pod pass when a call fails.", is.choice("Fail", "Ignore")),
    parameters: listOf(object({ key: is.text, value: is.text, valueFrom: object({ fieldRef, type: is.text }) }), 64),
  },
  { required: ["clientConfig"] },
);

// Checks that farlet does not know are kept, so that they can block.
const rule = opaque({
  name: is.text,
  disabled: is.flag,
  stage: is.choice("PreCheck", "PostCheck"),
  conditions: listOf(is.text),
  filter: object({ labelSelector: is.selector }),
  availablePolicy: opaque({ maxUnavailableValue: is.amount, minAvailableValue: is.amount }),
  labelCheck: object({ requires: is.selector }, { required: ["requires"] }),
  webhook,
});

export const podTransitionRules = defineKind<PodTransitionRule>(
  { apiVersion: is.apiVersion, kind: "PodTransitionRule", plural: "podtransitionrules", namespaced: true },
  {
    description: "Checks that a pod must pass before it leaves service, or before it returns.",
    shortNames: ["ptr"],
    properties: {
      spec: object({
        selector: is.selector,
        rules: described("availablePolicy, labelCheck and webhook are run. Any other check blocks.", listOf(rule, 32)),
      }),
      status: object({ observedGeneration: is.generation, targets: listOf(is.text), conditions: is.conditions }),
    },
    columns: [["Supported", "string", '.status.conditions[?(@.type=="Supported")].status']],
  },
);

/** Compares templates by what they mean. Kuperator stored them with Go's empty fields and the API's defaults filled in. */

import { goJson, isQuantity, parseQuantity } from "../../../exports/kube.ts";
import { isMap } from "../../../exports/sdk.ts";

const defaults = new Map<string, unknown>(
  Object.entries({
    $patch: "replace",
    apiVersion: "v1",
    defaultMode: 420,
    divisor: "0",
    dnsPolicy: "ClusterFirst",
    enableServiceLinks: true,
    expirationSeconds: 3600,
    failureThreshold: 3,
    hostIPC: false,
    hostNetwork: false,
    hostPID: false,
    initialDelaySeconds: 0,
    injectPolicy: "BeforePrimaryContainer",
    patchPolicy: "Retain",
    path: "/",
    periodSeconds: 10,
    protocol: "TCP",
    readOnly: false,
    schedulerName: "default-scheduler",
    scheme: "HTTP",
    stdin: false,
    successThreshold: 1,
    targetPolicy: "All",
    terminationGracePeriodSeconds: 30,
    terminationMessagePath: "/dev/termination-log",
    terminationMessagePolicy: "File",
    timeoutSeconds: 1,
    tty: false,
    type: "",
    value: "",
    volumeMode: "Filesystem",
    weight: 0,
  }),
);

/** Maps whose keys are the user's own. */
const freeMaps = new Set(["labels", "annotations", "matchLabels", "nodeSelector", "volumeAttributes", "options"]);
/** Elsewhere `{}` says something, as a selector of everything does. */
const voidIfEmpty = new Set([...freeMaps, "limits", "requests", "resources", "metadata", "status", "securityContext"]);

type Fields = Record<string, unknown>;

function defaultPullPolicy(image: unknown): string {
  const last = String(image).replace(/.*\//, "");
  return /^[^:@]*$|:latest(@|$)/.test(last) ? "Always" : "IfNotPresent";
}

function isDefault(key: string, value: unknown, parent: Fields): boolean {
  if (value === null || value === undefined || defaults.get(key) === value) return true;
  if (key === "imagePullPolicy") return value === defaultPullPolicy(parent["image"]);
  // On a container the same words make a sidecar.
  if (key === "restartPolicy") return value === "Always" && "containers" in parent;
  if (key === "hostPort") return value === 0;
  if (Array.isArray(value)) return value.length === 0;
  return voidIfEmpty.has(key) && isMap(value) && Object.keys(value).length === 0;
}

/** In billionths, so that `1`, `"1"` and `1000m` are one. */
export function canonicalAmount(value: unknown): unknown {
  const isText = typeof value === "string" || typeof value === "number";
  return isText && isQuantity(String(value)) ? String(parseQuantity(String(value))) : value;
}

/** Without defaults and empty fields. It is for comparing, and never sent. */
export function canonical(value: unknown, key = ""): unknown {
  if (Array.isArray(value)) return value.map((item) => canonical(item));
  if (key === "sizeLimit") return canonicalAmount(value);
  if (!isMap(value) || freeMaps.has(key)) return value;
  const isAmounts = key === "limits" || key === "requests";
  const entries = Object.entries(value).map(([name, item]): [string, unknown] => [
    name,
    isAmounts ? canonicalAmount(item) : canonical(item, name),
  ]);
  return Object.fromEntries(entries.filter(([name, item]) => !isDefault(name, item, value)));
}

export function canonicalText(value: unknown): string {
  return goJson(canonical(value));
}

// `farlet/sdk`: what a provider or a controller implements, and the general helpers that the built-in ones use.

export { childController, onAbort } from "../async/abort.ts";
export { Changes, inSeconds } from "../async/changes.ts";
export { readBounded, TooLargeError } from "../async/read-bounded.ts";
export { allFinished } from "../async/settled.ts";
export { backoffMs, longestTimerMs, sleep, withDeadline } from "../async/time.ts";
export { errorCode, ignoringErrors, messageOf } from "../data/errors.ts";
export { grouped } from "../data/grouped.ts";
export { shortHash } from "../data/hash.ts";
export {
  type Address,
  type Cidr,
  contains,
  formatAddress,
  formatCidr,
  overlap,
  isLoopback,
  parseNetwork,
  withinAny,
  parseAddress,
  parseCidr,
  sizeOf,
  covers,
  widened,
} from "../data/ip.ts";
export { isMap } from "../data/is-map.ts";
export { parseJson } from "../data/parse-json.ts";
export { obtain } from "../data/obtain.ts";
export { valueAt } from "../data/value-at.ts";
export type { Controller, ControllerContext, InstanceState } from "../sdk/controller.ts";
export type { AdmissionRequest, AdmissionVerdict, ControllerWebhook } from "../sdk/controller-webhook.ts";
export { duration, listenAddress, parsedBy, quantity, resources } from "../sdk/options.ts";
export * from "../sdk/provider.ts";
export { type Logger, silentLogger } from "../telemetry/log.ts";
export { type DeepReadonly, type Writable, writableCopy } from "../data/readonly.ts";

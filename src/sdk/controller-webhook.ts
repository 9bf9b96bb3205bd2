/** How a controller sees requests before the API server carries them out. */

import type { Resource } from "../kube/api/resources.ts";
import type { KubeObject } from "../kube/api/types.ts";
import type { KubeClient } from "../kube/client/client.ts";

/** The objects have not been validated yet. */
export interface AdmissionRequest {
  operation: string;
  namespace: string;
  name?: string;
  object?: object | null;
  oldObject?: object | null;
  options?: object | null;
  dryRun?: boolean;
}

/** With no refusal, the request goes on. */
export interface AdmissionVerdict {
  /** With 429 and `retryAfterSeconds`, kubectl and other clients ask again by themselves, up to ten times. */
  refusal?: { code: number; reason: string; message: string; retryAfterSeconds?: number };
  warnings?: string[];
}

/** It is served only with `admission`, by any one replica. While that is down or too slow, requests go on. */
export interface ControllerWebhook {
  /** A DNS label that no other webhook has. */
  readonly name: string;
  /** A namespaced kind. */
  readonly resource: Resource<unknown>;
  readonly subresource?: string;
  readonly operations: readonly ("CREATE" | "UPDATE" | "DELETE")[];
  /** It sees only objects with these labels. */
  readonly matchLabels?: Record<string, string>;
  /** CEL expressions by name, which must all hold. */
  readonly matchConditions?: Record<string, string>;
  /** It sees only namespaces that hold an object of this kind. */
  readonly inNamespacesOf?: Resource<KubeObject>;
  /** Must change nothing in a dry run. The signal aborts after 4.5 s. */
  review(request: AdmissionRequest, client: KubeClient, signal: AbortSignal): Promise<AdmissionVerdict>;
}

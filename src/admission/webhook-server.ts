import { createHash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { z } from "zod";
import { limitPerCaller } from "../async/rate-limit.ts";
import { readBounded, TooLargeError } from "../async/read-bounded.ts";
import { withDeadline } from "../async/time.ts";
import { messageOf } from "../data/errors.ts";
import { close, listen } from "../host/listen.ts";
import { isDnsLabel } from "../kube/api/names.ts";
import { HttpError } from "../kubelet/server/http-error.ts";
import type { KeyPair } from "../pki/certificates.ts";
import type { AdmissionVerdict } from "../sdk/controller-webhook.ts";
import type { Logger } from "../telemetry/log.ts";
import type { Addition } from "./json-patch.ts";

interface Answer extends AdmissionVerdict {
  patch?: Addition[];
}

export interface Webhook {
  /** It may hold a secret. */
  path: string;
  deadlineMs: number;
  answer(review: Review, signal: AbortSignal): Promise<Answer>;
}

/** How long the API server waits for an answer. */
export const timeoutSeconds = 10;
/** The API server takes requests of 3 MiB, and a review adds the stored object, of half that. */
const mostBodyMiB = 5;
/** For all bodies that are being read. */
const mostHeldBytes = 64 * 2 ** 20;
const mostConnections = 1024;
/** From one address. An API server makes far fewer pods. */
const mostCallsPerSecond = 2000;

const envelope = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" } as const;
const reviewSchema = z.object({
  apiVersion: z.literal(envelope.apiVersion),
  kind: z.literal(envelope.kind),
  request: z.object({
    uid: z.string().max(128),
    operation: z.string(),
    resource: z.object({ resource: z.string() }),
    subResource: z.string().optional(),
    namespace: z.string().refine(isDnsLabel),
    name: z.string().optional(),
    object: z.looseObject({}).nullish(),
    oldObject: z.looseObject({}).nullish(),
    options: z.looseObject({}).nullish(),
    dryRun: z.boolean().optional(),
  }),
});

type Review = z.output<typeof reviewSchema>["request"];

function parseReview(body: string): Review {
  try {
    return reviewSchema.parse(JSON.parse(body)).request;
  } catch {
    throw new HttpError(400, `the body is no AdmissionReview of ${envelope.apiVersion} in a namespace`);
  }
}

/** For the creation of a core resource, such as `pods`. `mutate` changes nothing anywhere, so a dry run needs no case of its own. */
export function mutatingWebhook(
  resource: string,
  mutate: (object: object, namespace: string, signal: AbortSignal) => Promise<Addition[]>,
): Webhook {
  return {
    path: `/${resource}`,
    deadlineMs: (timeoutSeconds - 1) * 1000,
    async answer({ operation, resource: asked, subResource, namespace, object }, signal): Promise<Answer> {
      if (operation !== "CREATE" || asked.resource !== resource || subResource || !object) return {};
      return { patch: await mutate(object, namespace, signal) };
    },
  };
}

function responseOf({ patch = [], refusal, warnings }: Answer): object {
  if (refusal) {
    const { retryAfterSeconds, ...status } = refusal;
    return { allowed: false, status: { ...status, details: { retryAfterSeconds } }, warnings };
  }
  const change = patch.length > 0 && {
    patchType: "JSONPatch",
    patch: Buffer.from(JSON.stringify(patch)).toString("base64"),
  };
  return { allowed: true, warnings, ...change };
}

/** Paths are compared by this, so that the time of an answer tells nothing of them. */
function digestOf(path: string): string {
  return createHash("sha256").update(path).digest("hex");
}

/** Answers AdmissionReviews over TLS. */
export class WebhookServer {
  readonly #server: Server;
  readonly #webhooks: Map<string, Webhook>;
  readonly #log: Logger;
  readonly #mayCall = limitPerCaller(mostCallsPerSecond);
  #heldBytes = 0;

  constructor(webhooks: readonly Webhook[], certificate: KeyPair, log: Logger) {
    const timeoutMs = timeoutSeconds * 1000;
    const limits = { handshakeTimeout: timeoutMs, headersTimeout: timeoutMs, requestTimeout: timeoutMs };
    this.#webhooks = new Map(webhooks.map((webhook) => [digestOf(webhook.path), webhook]));
    this.#log = log;
    // The API server must be the one to close an idle connection, after 90 s: it does not repeat a call that meets a close.
    const options = { ...certificate, ...limits, keepAliveTimeout: 120_000, connectionsCheckingInterval: 2000 };
    this.#server = createServer(options, (request, response) => void this.#serve(request, response));
    this.#server.maxConnections = mostConnections;
    this.#server.on("error", (error) => log.debug({ error: error.message }, "the webhook port failed"));
  }

  /** Gives the port. 0 asks for any. */
  listen(host: string, port: number): Promise<number> {
    return listen(this.#server, host, port);
  }

  useCertificate(certificate: KeyPair): void {
    this.#server.setSecureContext(certificate);
  }

  close(): void {
    void close(this.#server);
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      if (!this.#mayCall(request.socket.remoteAddress)) throw new HttpError(429, "too many calls from this address");
      const webhook = this.#webhooks.get(digestOf(request.url?.split("?")[0] ?? ""));
      if (!webhook) throw new HttpError(404, "there is no such webhook");
      if (request.method !== "POST") throw new HttpError(405, "a webhook takes only POST");
      const review = parseReview(await this.#read(request));
      const answer = await withDeadline(webhook.deadlineMs, undefined, (signal) => webhook.answer(review, signal));
      response.writeHead(200, { "content-type": "application/json" });
      response.end(JSON.stringify({ ...envelope, response: { uid: review.uid, ...responseOf(answer) } }));
    } catch (error) {
      // An error rather than a denial, so that the failure policy decides.
      const status = error instanceof HttpError ? error.code : 500;
      this.#log[status === 500 ? "warn" : "debug"]({ error: messageOf(error) }, "a webhook call failed");
      response.writeHead(status, { "content-type": "text/plain", connection: "close" });
      response.end(`${messageOf(error)}\n`);
    }
  }

  async #read(request: IncomingMessage): Promise<string> {
    let size = 0;
    const hold = ({ length }: Uint8Array): void => {
      size += length;
      this.#heldBytes += length;
      if (this.#heldBytes > mostHeldBytes) throw new HttpError(503, "too many large calls at once");
    };
    try {
      return (
        await readBounded(request.iterator({ destroyOnReturn: false }), mostBodyMiB, "the body", hold)
      ).toString();
    } catch (error) {
      if (error instanceof TooLargeError) throw new HttpError(413, error.message);
      throw error instanceof HttpError ? error : new HttpError(400, "the body broke off");
    } finally {
      this.#heldBytes -= size;
    }
  }
}

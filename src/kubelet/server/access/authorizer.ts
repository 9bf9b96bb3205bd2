import { messageOf } from "../../../data/errors.ts";
import * as resources from "../../../kube/api/resources.ts";
import { HttpError } from "../http-error.ts";
import type { User } from "./authenticator.ts";
import { ReviewCache, type Reviewer } from "./review-cache.ts";

const verbs = new Map([
  ["GET", "get"],
  ["HEAD", "get"],
  ["POST", "create"],
  ["PUT", "update"],
  ["PATCH", "patch"],
  ["DELETE", "delete"],
]);

/** By a path's first segment, the subresources of `nodes` of which a caller needs one. Any other path needs `proxy`. */
const subresources = new Map([
  ["pods", ["pods", "proxy"]],
  ["runningpods", ["pods", "proxy"]],
  ["healthz", ["healthz", "proxy"]],
  ["configz", ["configz", "proxy"]],
  ["stats", ["stats"]],
  ["metrics", ["metrics"]],
  ["logs", ["log"]],
  ["checkpoint", ["checkpoint"]],
]);

export function verbOf(method: string): string {
  return verbs.get(method) ?? method.toLowerCase();
}

/** Asks the API server whether a user may make a call. */
export class Authorizer {
  readonly #ask: Reviewer;
  // An answer is for one node, and a scraper calls all of them at once.
  readonly #answers = new ReviewCache<boolean>({
    size: 16_384,
    pending: 1024,
    lifetimeMs: (allowed) => (allowed ? 300_000 : 30_000),
  });

  constructor(ask: Reviewer) {
    this.#ask = ask;
  }

  /** Resolves only if the API server has said yes. */
  async authorize(user: User, node: string, verb: string, path: string[]): Promise<void> {
    const tried = subresources.get(path[0] ?? "") ?? ["proxy"];
    for (const subresource of tried) {
      const key = JSON.stringify([user, node, verb, subresource]);
      if (await this.#answers.get(key, () => this.#review(user, node, verb, subresource))) return;
    }
    throw new HttpError(403, `Forbidden ${describe(user, verb, tried)}`);
  }

  async #review(user: User, node: string, verb: string, subresource: string): Promise<boolean> {
    const { name, ...identity } = user;
    const resourceAttributes = { verb, group: "", version: "v1", resource: "nodes", subresource, name: node };
    const spec = { user: name, ...identity, resourceAttributes };
    const { status } = await this.#ask(resources.subjectAccessReviews, { spec }).catch((error: unknown) => {
      throw new HttpError(500, `Authorization error ${describe(user, verb, [subresource])}: ${messageOf(error)}`);
    });
    return status?.allowed === true;
  }
}

function describe({ name }: User, verb: string, tried: string[]): string {
  return `(user=${name}, verb=${verb}, resource=nodes, subresource(s)=[${tried.join(" ")}])`;
}

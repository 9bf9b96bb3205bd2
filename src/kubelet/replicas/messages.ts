/** What replicas tell the holders of nodes, in an annotation. Delivery is at most once. */

import { z } from "zod";
import { parseJson } from "../../data/parse-json.ts";

export const messagesAnnotation = "farlet.io/messages";

export const maxMessageBytes = 16 * 1024;
/** Half of what an object's annotations may hold. */
const maxBatchBytes = 128 * 1024;

const batch = z.object({ version: z.literal(1), messages: z.array(z.tuple([z.string(), z.string()])) });

export function readMessages(annotation?: string): [node: string, message: string][] {
  return batch.safeParse(parseJson(annotation)).data?.messages ?? [];
}

/** The latest message for each node, in the order in which the nodes first had one. */
export class Outbox {
  readonly #messages = new Map<string, string>();

  get isEmpty(): boolean {
    return this.#messages.size === 0;
  }

  put(node: string, message: string): void {
    if (Buffer.byteLength(message) > maxMessageBytes) {
      throw new RangeError(`a message to a node's holder may have ${maxMessageBytes} bytes`);
    }
    this.#messages.set(node, message);
  }

  /** As many as fit one annotation. */
  take(): string | undefined {
    const messages: [string, string][] = [];
    let bytes = 0;
    for (const entry of this.#messages) {
      if ((bytes += Buffer.byteLength(JSON.stringify(entry)) + 1) > maxBatchBytes) break;
      messages.push(entry);
      this.#messages.delete(entry[0]);
    }
    return messages.length > 0 ? JSON.stringify({ version: 1, messages }) : undefined;
  }
}

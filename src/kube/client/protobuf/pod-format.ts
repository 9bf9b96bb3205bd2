import { messageOf } from "../../../data/errors.ts";
import type { Logger } from "../../../telemetry/log.ts";
import type { KubeObject } from "../../api/types.ts";
import { decodeObject, encodeObject, protobufType } from "./envelope.ts";
import { fieldOf, UnknownFieldError } from "./wire.ts";

/**
 * Whether one client's pods travel as protobuf, which costs the API server a seventh less than JSON. Protobuf has no
 * names for its fields, so the first pod with one that farlet does not know puts the client back on JSON for good.
 */
export class PodFormat {
  readonly #log: Logger;
  #use: "untried" | "protobuf" | "json" = "untried";

  constructor(log: Logger) {
    this.#log = log;
  }

  get accept(): string | undefined {
    return this.#use === "json" ? undefined : `${protobufType},application/json`;
  }

  /** After an `UnknownFieldError` the caller must ask again. */
  decode(body: Buffer): object {
    return this.#reading(() => decodeObject(body));
  }

  /** A `WatchEvent` has its type as field 1, and its object within field 2. */
  decodeEvent(frame: Buffer): object {
    return this.#reading(() => ({
      type: fieldOf(frame, 1).toString(),
      object: decodeObject(fieldOf(fieldOf(frame, 2), 1)),
    }));
  }

  /** Undefined if this pod must go as JSON. */
  encode(pod: KubeObject): Buffer | undefined {
    try {
      return this.#use === "protobuf" ? encodeObject(pod) : undefined;
    } catch (error) {
      if (error instanceof UnknownFieldError) return undefined;
      throw error;
    }
  }

  #reading(read: () => object): object {
    try {
      const object = read();
      if (this.#use === "untried") this.#use = "protobuf";
      return object;
    } catch (error) {
      const cause = messageOf(error);
      if (this.#use !== "json")
        this.#log.info({ cause }, "a pod has a field that farlet does not know, so it reads JSON");
      this.#use = "json";
      throw new UnknownFieldError(cause);
    }
  }
}

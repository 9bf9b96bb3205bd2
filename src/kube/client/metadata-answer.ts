import { ignoringErrors } from "../../data/errors.ts";
import type { KubeObject } from "../api/types.ts";
import { isProtobuf, messageIn, protobufType } from "./protobuf/envelope.ts";
import { fieldOf } from "./protobuf/wire.ts";
import { parseObject } from "./transport/answer.ts";
import { BadAnswerError } from "./transport/bad-answer.ts";

/** The least that the API server can answer a write with. Its errors, and a server that has no such form, use JSON. */
export const metadataAccept = `${protobufType};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json`;

/** The resource version in an answer of either form: field 6 of the metadata, which is field 1. */
export function versionIn(body: Buffer): string {
  const version = isProtobuf(body)
    ? ignoringErrors(() => fieldOf(fieldOf(messageIn(body), 1), 6).toString())
    : (parseObject(body.toString()) as KubeObject).metadata?.resourceVersion;
  if (!version) throw new BadAnswerError("the answer to a write names no resource version");
  return version;
}

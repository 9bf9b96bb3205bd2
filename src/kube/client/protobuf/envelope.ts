/** An object on the wire: four bytes that mark the format, its kind, and its message. */

import type { KubeObject } from "../../api/types.ts";
import { decode } from "./decode.ts";
import { encode } from "./encode.ts";
import { messageNamed } from "./schema.ts";
import { fieldOf, Writer } from "./wire.ts";

export const protobufType = "application/vnd.kubernetes.protobuf";
const magic = "k8s\0";

export function isProtobuf(body: Buffer): boolean {
  return body.toString("latin1", 0, magic.length) === magic;
}

export function messageIn(body: Buffer): Buffer {
  return fieldOf(body.subarray(magic.length), 2);
}

/** Only for the kinds that the table of messages has, which are all of `v1`. */
export function decodeObject(body: Buffer): object {
  const kind = fieldOf(fieldOf(body.subarray(magic.length), 1), 2).toString();
  return { kind, apiVersion: "v1", ...decode(messageIn(body), kind) };
}

export function encodeObject({ apiVersion, kind = "", ...object }: KubeObject): Buffer {
  const writer = new Writer();
  encode(writer, messageNamed(kind), object);
  writer.close(2, 0);
  const since = writer.length;
  encode(writer, messageNamed("TypeMeta"), { apiVersion, kind });
  writer.close(1, since);
  writer.text(magic);
  return writer.written;
}

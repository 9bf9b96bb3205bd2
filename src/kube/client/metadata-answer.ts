import type { KubeObject } from "../api/types.ts";
import { BadAnswerError, parseObject } from "./transport/answer.ts";

/** The least that the API server can answer a write with. Its errors, and a server that has no such form, use JSON. */
export const metadataAccept =
  "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

const magic = Buffer.from("k8s\0");
/** The numbers of `Unknown.raw`, `PartialObjectMetadata.metadata` and `ObjectMeta.resourceVersion`. */
const pathToVersion = [2, 1, 6];

/** The resource version in an answer of either form. */
export function versionIn(body: Buffer): string {
  const version = body.subarray(0, magic.length).equals(magic)
    ? pathToVersion.reduce(fieldOf, body.subarray(magic.length)).toString()
    : (parseObject(body.toString()) as KubeObject).metadata?.resourceVersion;
  if (!version) throw new BadAnswerError("the answer to a write names no resource version");
  return version;
}

/** A protobuf message's field of bytes, which is empty if it cannot be found. These messages hold only bytes and integers. */
function fieldOf(message: Buffer, wanted: number): Buffer {
  let at = 0;
  const varint = (): number => {
    let value = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80 && at < message.length; scale *= 0x80) {
      byte = message.readUInt8(at++);
      value += (byte & 0x7f) * scale;
    }
    return value;
  };
  while (at < message.length) {
    const [tag, value] = [varint(), varint()];
    if (tag % 8 === 0) continue;
    if (tag % 8 !== 2 || !(at + value <= message.length)) break;
    if (tag === wanted * 8 + 2) return message.subarray(at, at + value);
    at += value;
  }
  return Buffer.alloc(0);
}

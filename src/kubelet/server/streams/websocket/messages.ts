import { ProtocolError } from "../../../../kube/client/streams/protocol-error.ts";

export type ChannelMessage = { kind: "data"; channel: number; data: Buffer } | { kind: "end"; channel: number };

const endMark = 255;
const digitZero = 0x30;

function isBase64(protocol: string): boolean {
  return protocol.includes("base64.");
}

/** A message is a channel's number and its bytes; in the base64 forms, a digit and text. An empty one says nothing. */
export function decodeMessage(message: Buffer, protocol: string): ChannelMessage | undefined {
  const [first, second] = message;
  if (first === undefined) return undefined;
  if (isBase64(protocol)) {
    // Go passes over line breaks, and Node.js over anything, so only the way back shows that the text was base64.
    const text = message.toString("latin1", 1).replace(/[\r\n]/g, "");
    const data = Buffer.from(text, "base64");
    if (first < digitZero || data.toString("base64") !== text) throw new ProtocolError("a message is not base64");
    return { kind: "data", channel: first - digitZero, data };
  }
  if (first !== endMark || !protocol.startsWith("v5."))
    return { kind: "data", channel: first, data: message.subarray(1) };
  if (second === undefined || message.length > 2) throw new ProtocolError("an end of input must name one channel");
  return { kind: "end", channel: second };
}

export function encodeMessage(channel: number, data: Buffer, protocol: string): Buffer | string {
  if (isBase64(protocol)) return String.fromCharCode(digitZero + channel) + data.toString("base64");
  return Buffer.concat([Buffer.of(channel), data]);
}

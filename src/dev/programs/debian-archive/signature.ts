/** As much of OpenPGP (RFC 4880) as one known Ed25519 key needs. Many hosts have no gpgv, and few have Debian's keys. */

import { createHash, createPublicKey, verify } from "node:crypto";

const clearSigned =
  /^-----BEGIN PGP SIGNED MESSAGE-----\n(?:.+\n)*\n([^]*?)\n-----BEGIN PGP SIGNATURE-----\n(?:.+\n)*\n([A-Za-z0-9+/\n]+)/;
/** Version 4, of a text, by EdDSA. */
const wantedKind = Buffer.from([4, 1, 22]);
const digests: Partial<Record<number, string>> = { 8: "sha256", 10: "sha512" };

/** The text of a clear-signed message, if the key, given as 32 bytes in hex, has signed just that. */
export function signedText(message: string, key: string): string | undefined {
  const [, body, armour] = clearSigned.exec(message) ?? [];
  if (body === undefined || armour === undefined) return undefined;
  const lines = body.split("\n").map((line) => line.replace(/^- /, "").trimEnd());
  try {
    for (const packet of packetsIn(Buffer.from(armour, "base64")))
      if (signs(packet, lines.join("\r\n"), key)) return lines.join("\n");
  } catch (error) {
    // A packet that ends early.
    if (!(error instanceof RangeError)) throw error;
  }
  return undefined;
}

function* packetsIn(data: Buffer): Generator<Buffer> {
  for (let rest = data; rest.length > 0;) {
    const [start, length] = extentOf(rest);
    yield rest.subarray(start, start + length);
    rest = rest.subarray(start + length);
  }
}

/** GnuPG writes the old form of a packet's header, and Sequoia the new. */
function extentOf(packet: Buffer): [start: number, length: number] {
  const [tag, first] = [packet.readUInt8(0), packet.readUInt8(1)];
  if (!(tag & 0x40)) return [1 + 2 ** (tag & 3), packet.readUIntBE(1, 2 ** (tag & 3))];
  if (first < 192) return [2, first];
  return first < 224 ? [3, packet.readUInt16BE(1) - (192 << 8) + 192] : [6, packet.readUInt32BE(2)];
}

function signs(packet: Buffer, text: string, key: string): boolean {
  const algorithm = digests[packet.readUInt8(3)];
  if (!algorithm || !packet.subarray(0, 3).equals(wantedKind)) return false;
  const hashed = 6 + packet.readUInt16BE(4);
  const trailer = Buffer.from([4, 0xff, 0, 0, 0, 0]);
  trailer.writeUInt32BE(hashed, 2);
  const digest = createHash(algorithm).update(text).update(packet.subarray(0, hashed)).update(trailer).digest();

  // After the unhashed part and two bytes of the digest come two numbers, without their leading zeros.
  let at = hashed + 2 + packet.readUInt16BE(hashed) + 2;
  const signature = Buffer.alloc(64);
  for (const end of [32, 64]) {
    const length = Math.ceil(packet.readUInt16BE(at) / 8);
    if (length > 32) return false;
    packet.copy(signature, end - length, at + 2, at + 2 + length);
    at += 2 + length;
  }
  const x = Buffer.from(key, "hex").toString("base64url");
  return verify(null, digest, createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } }), signature);
}

/** Follows the packets of an MQTT connection, chunk by chunk. Says false once one announces more than `maxBytes`. */
export function packetMeter(maxBytes: number): (chunk: Uint8Array) => boolean {
  /** A packet is a byte for its type, its length in up to four groups of 7 bits, and that many bytes. */
  let [headerBytes, length, toSkip] = [0, 0, 0];
  return (chunk) => {
    for (let at = 0; at < chunk.length;) {
      const skipped = Math.min(toSkip, chunk.length - at);
      [at, toSkip] = [at + skipped, toSkip - skipped];
      const byte = chunk[at++];
      if (byte === undefined || headerBytes++ === 0) continue;
      length += (byte & 127) * 128 ** (headerBytes - 2);
      if (length > maxBytes || headerBytes > 5) return false;
      if (byte < 128) [headerBytes, length, toSkip] = [0, 0, length];
    }
    return true;
  };
}

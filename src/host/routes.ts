/** The IPv4 routes in the text of /proc/net/route, which has its numbers in the host's byte order. */
export function routesIn(table: string): { link: string; range: string; prefix: number }[] {
  const rows = table.split("\n").slice(1);
  return rows.flatMap((row) => {
    const [link = "", to = "", , , , , , mask] = row.split("\t");
    if (!mask) return [];
    const prefix = Math.clz32(~Buffer.from(mask, "hex").readUInt32LE());
    return { link, range: `${Buffer.from(to, "hex").reverse().join(".")}/${prefix}`, prefix };
  });
}

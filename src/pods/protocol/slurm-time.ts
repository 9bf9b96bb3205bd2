/** Seconds, from a time as sbatch takes it and squeue shows it: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`. */
export function parseSlurmTime(text: string): number | undefined {
  if (/^(unlimited|infinite|-1)$/i.test(text)) return Infinity;
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (clock === undefined) return undefined;
  const parts = clock.split(":").map(Number);
  const [hours = 0, minutes = 0, seconds = 0] = days === undefined && parts.length < 3 ? [0, ...parts] : parts;
  return ((Number(days ?? 0) * 24 + hours) * 60 + minutes) * 60 + seconds;
}

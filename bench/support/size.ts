export const isTiny = Boolean(process.env.BENCH_TINY);
export const rounds = Number(process.env.ROUNDS || 3);

/** The environment variable of that name overrides both. */
export function size(name: string, full: number, tiny: number) {
  return Number(process.env[name] || (isTiny ? tiny : full));
}

/** Each race is run both ways, unless EVENTS chooses one. */
export const eventModes = [
  { events: true, said: "with events" },
  { events: false, said: "without events" },
].filter(({ events }) => process.env.EVENTS !== (events ? "0" : "1"));

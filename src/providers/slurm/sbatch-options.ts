/** Options of sbatch as data. They reach it as arguments, each as one `--name=value`, and never pass through a shell. */

/** By long name. `true` is an option without a value. */
export type SbatchOptions = Map<string, string | true>;

/** What pods may set unless the operator says otherwise. None reads a file, or acts beyond the job. */
export const usuallyAllowed =
  `account begin comment constraint cpus-per-gpu cpus-per-task deadline dependency exclude exclusive
  gpus gpus-per-node gpus-per-task gres gres-flags hint hold licenses mem mem-per-cpu mem-per-gpu nice nodelist nodes
  ntasks ntasks-per-node partition prefer qos reservation threads-per-core time time-min tmp wckey`.split(/\s+/);

/** farlet finds, runs and ends a job by these. */
const owned =
  `array chdir clusters container container-id error export export-file get-user-env gid help ignore-pbs input
  job-name no-requeue open-mode output parsable quiet requeue signal test-only uid usage verbose version wait wrap`.split(
    /\s+/,
  );

/** These take no value, or one only after `=`. */
const bare =
  `contiguous exclusive get-user-env help hold ignore-pbs nice no-kill no-requeue overcommit oversubscribe parsable
  quiet reboot requeue spread-job test-only usage use-min-nodes verbose version wait`.split(/\s+/);

const shortNames = new Map(
  `A=account a=array b=begin C=constraint c=cpus-per-task D=chdir d=dependency e=error G=gpus H=hold h=help i=input
  J=job-name k=no-kill L=licenses M=clusters m=distribution N=nodes n=ntasks O=overcommit o=output p=partition Q=quiet
  q=qos S=core-spec s=oversubscribe t=time V=version v=verbose W=wait w=nodelist x=exclude`
    .split(/\s+/)
    .map((pair) => pair.split("=") as [string, string]),
);

/** Of each group, sbatch takes only one. */
const rivals = [
  ["mem", "mem-per-cpu", "mem-per-gpu"],
  ["cpus-per-task", "cpus-per-gpu"],
];

const maxTextLength = 4096;
const quote = (text: string): string => JSON.stringify(text.slice(0, 80));

/** Splits at spaces, with a shell's quotes and backslashes. Nothing is expanded. */
export function splitWords(text: string): string[] {
  const word = /(?:[^\s"'\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+/g;
  if (text.replace(word, "").trim() !== "") throw new Error("a quote is not closed");
  return (text.match(word) ?? []).map((quoted) =>
    quoted.replace(
      /\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)"/g,
      (_, escaped?: string, single?: string, double?: string) =>
        escaped ?? single ?? (double ?? "").replace(/\\(["\\])/g, "$1"),
    ),
  );
}

function checkText(text: string): void {
  if (text.length > maxTextLength) throw new Error(`it is longer than ${maxTextLength} characters`);
  if (/[^\P{Cc}\t]/u.test(text)) throw new Error("it holds a newline or another control character");
}

/** Throws for a name that nobody may set. sbatch takes any start of a name for the whole, so that counts too. */
export function checkName(name: string): void {
  if (!/^[a-z][a-z0-9-]*$/.test(name)) throw new Error(`${quote(name)} is no option of sbatch`);
  if (owned.some((whole) => whole.startsWith(name))) throw new Error(`--${name} is set by farlet`);
}

export function isBare(name: string): boolean {
  return bare.includes(name);
}

/** Sets an option in place of its rivals. */
export function setOption(options: SbatchOptions, name: string, value: string | true): void {
  for (const rival of rivals.find((group) => group.includes(name)) ?? []) options.delete(rival);
  options.set(name, value);
}

/** One option from its name and its value's text, where "true" and nothing turn on one that takes no value. */
export function optionOf(name: string, text: string): [string, string | true] {
  checkName(name);
  checkText(text);
  if (bare.includes(name) && ["", "true"].includes(text)) return [name, true];
  if (text === "") throw new Error(`--${name} needs a value`);
  return [name, text];
}

/** Reads options as they are written on sbatch's command line. */
export function parseFlags(text: string): SbatchOptions {
  checkText(text.trim());
  const words = splitWords(text);
  const options: SbatchOptions = new Map();
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, long, assigned, short = "", attached] = /^(?:--([^=]+)(?:=(.*))?|-(\w)(.+)?)$/.exec(word) ?? [];
    const name = long ?? shortNames.get(short);
    if (name === undefined) throw new Error(`${quote(word)} is no option of sbatch`);
    const follows = !bare.includes(name) && words[0] !== undefined && !words[0].startsWith("-");
    const value = assigned ?? attached ?? (follows ? words.shift() : undefined);
    checkName(name);
    if (value === undefined && !usuallyAllowed.includes(name)) options.set(name, true);
    else setOption(options, ...optionOf(name, value ?? ""));
  }
  return options;
}

/** An option without a value has none that it could take from the next argument: another follows that takes none. */
export function toArguments(options: SbatchOptions): string[] {
  return [...options].flatMap(([name, value]) => (value === true ? [`--${name}`, "--parsable"] : `--${name}=${value}`));
}

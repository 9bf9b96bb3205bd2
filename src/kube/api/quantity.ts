const unit = 10n ** 9n;
const largestBinary = (2n ** 63n - 1n) * unit;
const decimalSuffixes = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const binarySuffixes = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

// The exponent has a few digits at most, so that no text makes a number too large to compute.
const grammar = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d{1,3})|([numkMGTPE]?))$/;

export function isQuantity(text: string): boolean {
  return grammar.test(text);
}

/** The exact value in billionths. As in Kubernetes, finer ones round away from zero, and `Ki` to `Ei` stop at 2^63-1. */
export function parseQuantity(text: string): bigint {
  if (text === "0") return 0n;
  const match = grammar.exec(text);
  if (!match) throw new Error(`${JSON.stringify(text)} is not a quantity, such as 2, 500m or 1.5Gi`);
  const [, sign, whole = "", fraction = "", binary = "", exponent, decimal = ""] = match;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binarySuffixes.indexOf(binary));
  const power = Number(exponent ?? 0) + 3 * decimalSuffixes.indexOf(decimal) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  let nano = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  if (binary !== "" && nano > largestBinary) nano = largestBinary;
  return sign === "-" ? -nano : nano;
}

/** The text that the API server would store, so that what was written compares equal when read back. */
export function formatQuantity(nano: bigint, format: "binary" | "decimal"): string {
  if (nano === 0n) return "0";
  if (nano < 0n) return `-${formatQuantity(-nano, format)}`;
  if (format === "binary" && nano % unit === 0n && nano >= 1024n * unit) {
    const text = withLargestSuffix(nano / unit, 1024n, binarySuffixes);
    // Bare digits are read back as decimal, which turns 2000 into 2k.
    if (text.endsWith("i")) return text;
  }
  return withLargestSuffix(nano, 1000n, decimalSuffixes);
}

function withLargestSuffix(value: bigint, base: bigint, suffixes: string[]): string {
  let index = 0;
  for (; index < suffixes.length - 1 && value % base === 0n; index++) value /= base;
  return `${value}${suffixes[index]}`;
}

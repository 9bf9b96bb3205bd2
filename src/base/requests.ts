import { z } from "zod";

const word = z.string().min(1).max(253);
const text = z.string().regex(/^[^\0]*$/, "must hold no NUL");

export const bizRef = z.object({ bizName: word, bizVersion: word });

export const installRequest = bizRef.extend({
  bizUrl: z.string(),
  args: z.array(text).optional(),
  envs: z.record(text, text).optional(),
  installStrategy: z.enum(["installOnly", "swap"]).optional(),
  integrity: z.string().optional(),
  memoryLimitBytes: z.number().positive().optional(),
  webContextPath: z
    .string()
    .max(1024)
    .regex(/^\/[\w.~%@:+/-]*$/, "must be a URL's path, such as /shop")
    .optional(),
});

export const logsRequest = z.object({
  bizName: word,
  follow: z.boolean().default(false),
  tailLines: z.int().nonnegative().optional(),
  sinceMs: z.number().optional(),
});

/** Throws one line that names each field at fault. */
export function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const problems = error.issues.slice(0, 10).map(({ path, message }) => [...path.map(String), message].join(": "));
  throw new Error(problems.join("; "));
}

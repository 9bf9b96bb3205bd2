import { z } from "zod";

const word = z.string().min(1).max(253);
const text = z.string().regex(/^[^\0]*$/, "must hold no NUL");

const port = z.union([z.int(), z.string()]);
const count = z.int().nonnegative().optional();
const httpHeaders = z.array(z.object({ name: text, value: text })).optional();
const probe = z
  .object({
    httpGet: z.object({ port, path: text.optional(), scheme: text.optional(), httpHeaders }).optional(),
    tcpSocket: z.object({ port }).optional(),
    grpc: z.object({ port: z.int(), service: text.optional() }).optional(),
    initialDelaySeconds: count,
    periodSeconds: z.int().positive().optional(),
    timeoutSeconds: count,
    successThreshold: count,
    failureThreshold: count,
  })
  .refine(({ httpGet, tcpSocket, grpc }) => httpGet ?? tcpSocket ?? grpc, "needs httpGet, tcpSocket or grpc")
  .optional();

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
  namespace: word.optional(),
  probes: z.object({ startup: probe, liveness: probe, readiness: probe }).optional(),
  ports: z.array(z.object({ name: word.optional(), containerPort: z.int() })).optional(),
});

export const logsRequest = z.object({
  bizName: word,
  namespace: word.optional(),
  follow: z.boolean().default(false),
  previous: z.boolean().optional(),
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

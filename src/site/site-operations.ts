import type * as operations from "./operations.ts";

type Asynchronous<T> = {
  [Name in keyof T]: T[Name] extends (...args: infer Args) => infer Result
    ? (this: void, ...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** The part of a `Site` that its pods need. */
export type SiteOperations = Asynchronous<typeof operations>;

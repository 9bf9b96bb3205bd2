/**
 * Has `instanceof` hold for every copy of an exported class. There are several in a process: the command is a bundle,
 * and a provider imports the library, perhaps from a package of its own.
 */
export function shareAcrossCopies(type: abstract new (...args: never[]) => object, name: string): void {
  const mark = Symbol.for(`farlet.${name}`);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, candidate: unknown): boolean {
      // A subclass inherits this method, and must not claim its siblings.
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, candidate);
      return typeof candidate === "object" && candidate !== null && mark in candidate;
    },
  });
}
